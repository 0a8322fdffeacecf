//! The manual's commands work as they are written, and its queries give the replies that are printed under them.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::mysql::{Db, MySql};
use crate::support::process::{free_port, repository, succeed};
use crate::support::redis::Redis;
use crate::support::{Rig, setting};

/// Has the rows that `scripts/demo` leaves behind.
fn demo() -> Rig {
    let mut rig = Rig::new();
    rig.config.as_object_mut().unwrap().remove("index");
    rig.start();
    rig.cli(&format!("import {} --tenant demo", repository().join("examples/students.csv").display()));
    let script = std::fs::read_to_string(repository().join("scripts/demo")).unwrap();
    for change in script.lines().filter_map(|line| line.strip_prefix("change ")) {
        rig.db.run(&succeed(Command::new("bash").arg("-c").arg(format!("echo {change}"))));
    }
    rig.wait();
    rig
}

/// Each block of code, with its language.
fn blocks_of(page: &str) -> Vec<(&'static str, &'static str)> {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap().leak();
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// Whether a page is cached depends on what was asked before.
fn comparable(reply: &str) -> String {
    let compact = reply.parse::<Value>().map_or(reply.replace('\r', ""), |json| json.to_string());
    compact
        .replace(r#""cached":true"#, r#""cached":false"#)
        .replace(", cached", "")
        .trim_matches(['\n', '\u{FEFF}'])
        .into()
}

#[test]
fn the_examples_of_queries_give_their_replies() {
    let rig = demo();
    let binary = rig.command(&[]);
    let arguments: Vec<_> = binary.get_args().map(|argument| format!("{argument:?}")).collect();
    let prelude = format!("set -e; facetsync() {{ {:?} {} \"$@\"; }}", binary.get_program(), arguments.join(" "));

    let blocks = blocks_of("queries.md");
    let examples: Vec<_> = blocks.windows(2).filter(|pair| pair[0].0 == "sh").collect();
    assert_eq!(examples.len(), blocks.iter().filter(|(language, _)| *language == "sh").count());
    assert!(examples.len() >= 6);
    for pair in examples {
        let [(_, command), (_, printed)] = pair else { unreachable!() };
        let script = format!("{prelude}\n{}", command.replace("127.0.0.1:7379", rig.address()));
        let reply = succeed(Command::new("bash").env_clear().env("PATH", env!("PATH")).arg("-c").arg(script));
        assert_eq!(comparable(&reply), comparable(printed), "{command}");
    }
}

/// Servers that have nothing but an empty database, and a folder to type commands in.
struct Newcomer {
    admin: Db,
    mysql: MySql,
    redis: Redis,
    home: TempDir,
}

impl Newcomer {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mysql = MySql::start(home.path(), &setting("TEST_MYSQL", "mysql-8.4"), &[]);
        mysql.root().run("CREATE DATABASE app");
        Self {
            admin: mysql.connect(),
            redis: Redis::start(home.path(), &setting("TEST_REDIS", "redis-8"), &[]),
            mysql,
            home,
        }
    }

    fn configure(&self, toml: &str) {
        let toml =
            toml.replace(":3306", &format!(":{}", self.mysql.port)).replace(":6379", &format!(":{}", self.redis.port));
        std::fs::write(self.home.path().join("facetsync.toml"), toml).unwrap();
    }

    /// What it starts in the background ends with it.
    fn shell(&self, commands: &str) -> String {
        let folder = Path::new(env!("CARGO_BIN_EXE_facetsync")).parent().unwrap();
        let script = format!("set -e; trap 'jobs -p | xargs -r kill; wait' EXIT\n{commands}");
        let mut bash = Command::new("bash");
        bash.env_clear().env("PATH", format!("{}:{}", folder.display(), env!("PATH")));
        bash.env("FACETSYNC_HTTP__LISTEN", format!("127.0.0.1:{}", free_port()));
        succeed(bash.current_dir(self.home.path()).arg("-c").arg(script))
    }
}

#[test]
fn the_set_up_and_the_recipes_work_as_written() {
    let mut newcomer = Newcomer::new();
    let (mut printed, mut servers) = (String::new(), "");
    for (language, text) in blocks_of("setup.md") {
        match language {
            "sql" => newcomer.admin.run(text),
            "sh" => printed = newcomer.shell(text),
            "toml" => {
                newcomer.configure(text);
                servers = text.split_once("[[index]]").unwrap().0;
            }
            _ => assert_eq!(language, "ini"),
        }
    }
    assert!(printed.contains("No problems found") && printed.contains("sheet: live"), "{printed}");

    let recipes = blocks_of("tables.md");
    let recipes: Vec<_> = recipes.windows(2).filter(|pair| pair[0].0 == "sql").collect();
    assert_eq!(recipes.len(), 4);
    for recipe in recipes {
        newcomer.admin.run(recipe[0].1);
        newcomer.configure(&[servers, recipe[1].1].concat());
        let status = newcomer.shell("facetsync doctor >&2; facetsync reindex >&2; facetsync status --json");
        assert_eq!(status.parse::<Value>().unwrap()["indexes"][0]["rows"], 1, "{}", recipe[1].1);
    }
}
