-- Shards may use the same ids: an entry's _source tells the rows apart.
insert into customers values (1, 'Di', 'Moreau', 'Boston'), (2, 'Ed', 'Okafor', 'Boston'), (3, 'Flo', 'Diaz', 'Austin');
