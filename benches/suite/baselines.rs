//! What Redis can do at best: commands made beforehand, and piped in.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use redis::cmd;

use crate::seconds;
use crate::shapes::{Line, Sheet};
use crate::support::redis::Redis;

/// The public keys, with one command for each key of a batch.
pub fn batched(batch: &[Line]) -> Vec<u8> {
    let mut arguments: BTreeMap<(&str, String), Vec<String>> = BTreeMap::new();
    for line @ Line { id, tenant, cells } in batch {
        let mut add = |name, leaf: String, values: &[&str]| {
            let known = arguments.entry((name, format!("fs:{{sheet:{tenant}}}:{leaf}"))).or_default();
            known.extend(values.iter().map(|&value| value.into()));
        };
        let id = &id.to_string();
        add("HSET", "rows".into(), &[id, &line.json().to_string()]);
        add("ZADD", "all".into(), &[id, id]);
        for (field, value) in cells {
            add("SADD", format!("search:{field}:{value}"), &[id]);
            add("SADD", format!("option:{field}"), &[value]);
            add("SADD", "fields".into(), &[field]);
        }
    }
    let mut pipeline = redis::pipe();
    for ((name, key), mut values) in arguments {
        if name == "SADD" && !key.contains(":search:") {
            values.sort();
            values.dedup();
        }
        pipeline.cmd(name).arg(key).arg(values);
    }
    pipeline.atomic().get_packed_pipeline()
}

/// Two `SADD`s a cell and nothing else, as apps do by hand.
pub fn by_hand(batch: &[Line]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Line { id, tenant, cells } in batch {
        for (field, value) in cells {
            cmd("SADD").arg(format!("search:{tenant}:{field}:{value}")).arg(id).write_packed_command(&mut bytes);
            cmd("SADD").arg(format!("option:{tenant}:{field}")).arg(value).write_packed_command(&mut bytes);
        }
    }
    bytes
}

/// Returns the seconds that it took, and leaves Redis empty.
pub fn pipe(redis: &Redis, sheet: &Sheet, commands: fn(&[Line]) -> Vec<u8>) -> f64 {
    let batches: Vec<_> =
        sheet.batches().map(|batch| commands(&batch)).chain([cmd("QUIT").get_packed_command()]).collect();
    let stream = TcpStream::connect(("127.0.0.1", redis.port)).unwrap();
    let took = seconds(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| batches.iter().for_each(|bytes| (&stream).write_all(bytes).unwrap()));
            let mut replies = vec![0; 1 << 16];
            while (&stream).read(&mut replies).unwrap() > 0 {}
        });
    });
    redis.run("FLUSHALL SYNC");
    took
}
