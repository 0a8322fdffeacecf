//! Pages for an index that no writer follows, so that clients of the page script get `stale` rows and not none.
//!
//! Nothing maintains such a block, and nothing has to. Storing it changes the tenant's stamp, so whoever writes rows
//! next must claim the tenant first, and a claim deletes its blocks.

use tokio::sync::mpsc::Receiver;

use super::{Draft, Message};
use crate::error::Result;
use crate::query::State;
use crate::redis::access::Access;
use crate::redis::commit::{Commands, Commit};
use crate::redis::connection::Redis;
use crate::redis::index_meta::Summary;
use crate::redis::keys::{IndexKeys, TenantKeys};
use crate::redis::stamp::Stamp;

const TTL_SECONDS: u32 = 10;

/// Stores what the builder builds, for as long as no worker other than `holder` leads the index.
pub async fn serve(access: &Access, index: &IndexKeys, holder: &str, messages: &mut Receiver<Message>) {
    while let Some(message) = messages.recv().await {
        let Message::End { tenant, draft: Some(draft), landed, .. } = message else { continue };
        let keys = index.tenant(&tenant);
        if let Err(error) = access.retrying(|redis| store(redis, index, holder, &keys, &draft)).await {
            tracing::debug!(%error, "cannot store a stale page");
        }
        _ = landed.send(());
    }
}

async fn store(redis: Redis, index: &IndexKeys, holder: &str, keys: &TenantKeys, draft: &Draft) -> Result<()> {
    let Some(stamp) = Stamp::of(&redis, keys).await?.filter(|stamp| stamp.version == draft.version) else {
        return Ok(());
    };
    if Summary::read(&redis, index).await?.leader.is_some_and(|status| status.leader != holder) {
        return Ok(());
    }
    let mut commands = Commands::default();
    commands.put_block(keys, &draft.name, &draft.block, TTL_SECONDS);
    if let Some(alias) = &draft.alias {
        commands.put_alias(keys, alias, &draft.name, None);
    }
    commands.expire_blocks(keys, TTL_SECONDS);
    commands.keep_alive(keys, State::Stale, TTL_SECONDS);
    // Not the next number, which a leader that is only frozen might expect.
    let changed = Stamp { page_edits: fastrand::u64(1 << 40..1 << 41), ..stamp };
    Commit::new(keys.stamp(), stamp, changed, commands).require(&redis).await
}
