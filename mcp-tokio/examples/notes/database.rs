//! All of the SQL. Each method blocks, and none knows of MCP.

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rusqlite::{Connection, OptionalExtension, Result};

/// Clones share one connection.
#[derive(Clone)]
pub(crate) struct Database(Arc<Mutex<Connection>>);

impl Database {
    pub(crate) fn open(path: impl AsRef<Path>) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// The account of this name, which is made at its first use.
    pub(crate) fn account(&self, name: &str) -> Result<Account> {
        let connection = self.lock();
        connection.execute("INSERT OR IGNORE INTO accounts (name) VALUES (?1)", [name])?;
        let sql = "SELECT id, is_suspended FROM accounts WHERE name = ?1";
        connection.query_row(sql, [name], |row| {
            Ok(Account { id: row.get(0)?, name: name.into(), is_suspended: row.get(1)? })
        })
    }

    /// Returns whether there is such an account.
    pub(crate) fn set_suspended(&self, name: &str, is_suspended: bool) -> Result<bool> {
        let sql = "UPDATE accounts SET is_suspended = ?2 WHERE name = ?1";
        Ok(self.lock().execute(sql, (name, is_suspended))? > 0)
    }

    pub(crate) fn titles(&self, owner: &Account) -> Result<Vec<String>> {
        let sql = "SELECT title FROM notes WHERE owner = ?1 ORDER BY title";
        self.lock().prepare(sql)?.query_map([owner.id], |row| row.get(0))?.collect()
    }

    pub(crate) fn text(&self, owner: &Account, title: &str) -> Result<Option<String>> {
        let sql = "SELECT text FROM notes WHERE owner = ?1 AND title = ?2";
        self.lock().query_row(sql, (owner.id, title), |row| row.get(0)).optional()
    }

    pub(crate) fn save(&self, owner: &Account, title: &str, text: &str) -> Result<()> {
        let sql = "REPLACE INTO notes (owner, title, text) VALUES (?1, ?2, ?3)";
        self.lock().execute(sql, (owner.id, title, text)).map(drop)
    }

    /// Returns whether there was such a note.
    pub(crate) fn delete(&self, owner: &Account, title: &str) -> Result<bool> {
        let sql = "DELETE FROM notes WHERE owner = ?1 AND title = ?2";
        Ok(self.lock().execute(sql, (owner.id, title))? > 0)
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        // Each statement is atomic, so a panic has left nothing half done.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Only the database can make one, and no note is reached without one.
#[derive(Clone)]
pub(crate) struct Account {
    id: i64,
    pub(crate) name: String,
    pub(crate) is_suspended: bool,
}

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS accounts (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        is_suspended INTEGER NOT NULL DEFAULT FALSE
    );
    CREATE TABLE IF NOT EXISTS notes (
        owner INTEGER NOT NULL REFERENCES accounts,
        title TEXT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (owner, title)
    );
";
