sources:
  eu: ${SERVER} dbname=eu
  us: ${SERVER} dbname=us
stores:
  main: ${SERVER} dbname=lookups
exports:
  cloud:
    azure_tables: ${AZURE_STORAGE_CONNECTION_STRING}

indexes:
  films_by_genre:
    table: film
    key: [genre, year]
    include: [title]
    export: {to: cloud, table: Films}
  films_by_actor:
    table: film
    compute:
      actor: unnest(actors)       # one entry for each of a film's actors
    key: [actor, year]
    include: [title, genre]
    export: {to: cloud, table: FilmsByActor}
