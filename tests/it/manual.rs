//! Each example in the manual's page on queries gives the reply that is printed under it.

use std::process::Command;

use serde_json::Value;

use crate::support::Rig;
use crate::support::process::{repository, succeed};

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

    let page = std::fs::read_to_string(repository().join("docs/queries.md")).unwrap();
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect();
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
