//! The new node's config and the files that it names, as the parts of a conversion fill them in.

use std::time::Duration;

use toml_edit::{Array, DocumentMut, Item, Table, Value};

#[derive(Clone)]
pub struct Draft {
    pub config: DocumentMut,
    pub files: Vec<(String, String)>,
}

impl Draft {
    /// `table` is empty for the top level.
    pub fn set(&mut self, table: &str, key: &str, value: impl Into<Value>) {
        self.table(table)[key] = Item::Value(value.into());
    }

    /// Leaves the key out if there are no items.
    pub fn set_list(&mut self, table: &str, key: &str, items: impl IntoIterator<Item = String>) {
        let items = Array::from_iter(items);
        if !items.is_empty() {
            self.set(table, key, items);
        }
    }

    /// Adds a `[[table.key]]`.
    pub fn append(&mut self, table: &str, key: &str, item: Table) {
        let list = self.table(table).entry(key).or_insert(Item::ArrayOfTables(Default::default()));
        list.as_array_of_tables_mut().expect("only this fills such a key").push(item);
    }

    /// Puts a file into the node's folder, and its name into the config.
    pub fn attach(&mut self, table: &str, key: &str, name: &str, contents: String) {
        self.set(table, key, name);
        self.files.push((name.into(), contents));
    }

    fn table(&mut self, name: &str) -> &mut Table {
        if name.is_empty() {
            return self.config.as_table_mut();
        }
        self.config.entry(name).or_insert_with(toml_edit::table).as_table_mut().expect("the name is that of a table")
    }
}

/// At most the longest that a config takes.
pub fn duration(seconds: u64) -> String {
    const DAY: u64 = 86_400;
    match seconds.min(36_500 * DAY) {
        seconds if seconds % DAY == 0 => format!("{}d", seconds / DAY),
        seconds if seconds < DAY => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
        seconds => format!("{seconds}s"),
    }
}

/// At most the highest that a config takes.
pub fn count(number: u64) -> i64 {
    number.min(0x7fff_ffff) as i64
}
