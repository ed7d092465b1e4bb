//! `import`, and what `list` exports.

mod csv_files;
mod exports;
mod json;

use serde_json::Value;

use crate::support::{Db, Output};

fn import(db: &Db, file: impl AsRef<[u8]>) -> Output {
    import_with(db, file, &[])
}

fn import_with(db: &Db, file: impl AsRef<[u8]>, options: &[&str]) -> Output {
    std::fs::write(db.file("tasks"), file).unwrap();
    db.cli(&[&["import", "tasks"], options].concat())
}

/// Every task in id order, without what differs between a task and its copy. `exec_param` is its
/// exact text, and `after_ids` has indexes into the result.
fn list_tasks(db: &Db) -> Vec<Value> {
    let ids = db.sql().select("id", "FROM taskrow ORDER BY taskrow.id");
    let ids: Vec<i64> = ids.iter().map(|id| id.parse().unwrap()).collect();
    let describe_task = |&id: &i64| {
        let task = db.task(id);
        let mut fields = serde_json::to_value(&task).unwrap();
        fields["exec_param"] = task.exec_param.as_str().into();
        fields["after_ids"] =
            task.parents().iter().map(|parent| ids.binary_search(parent).unwrap()).collect();
        fields.as_object_mut().unwrap().retain(|name, _| name != "id" && name != "created_at");
        fields
    };
    ids.iter().map(describe_task).collect()
}
