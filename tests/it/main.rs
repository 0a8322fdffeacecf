//! The binary, driven from outside against real servers. `scripts/test` gets those and runs this.
//!
//! A test with `pinned` in its name needs one particular server; the others take `TEST_MYSQL` and `TEST_REDIS`.

mod browsers;
mod cascades;
mod chaos;
mod clients;
mod cluster;
mod columns;
mod crashes;
mod exports;
mod import;
mod isolation;
mod load;
mod manual;
mod mysql_faults;
mod operations;
mod outbox;
mod pages;
mod patterns;
mod plain_tables;
mod queries;
mod redis_faults;
mod removal;
mod replica;
mod search;
mod servers;
mod services;
mod setup;
mod statements;
mod states;
mod support;
mod sync;
mod uploads;
mod values;
mod worker_faults;
