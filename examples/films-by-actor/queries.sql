-- An actor's films, newest first, each with its cast, and no join.
select year, title, array_to_string(cast_names, ', ') from films_by_actor where actor_id = 1 order by year desc;
--> 1963 | Charade | Audrey Hepburn, Cary Grant
--> 1946 | Notorious | Cary Grant, Ingrid Bergman

-- The films that two actors made together.
select title from films_by_actor one join (select film_id from films_by_actor where actor_id = 4) other using (film_id)
where one.actor_id = 2;
--> Casablanca
