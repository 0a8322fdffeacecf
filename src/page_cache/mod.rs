//! The leader's care of cached pages.
//!
//! ```text
//! page script ─► queue ─► builder ─► cache ─► commands, which the writer commits
//!                            ▲          ▲
//!                         columns    changed rows
//! ```
//!
//! The [`builder`] evaluates a query beside the stream, at some version of the tenant. The [`PageCache`] lives in the
//! writer. It brings the new block up to date from its journal, and from then on edits it in the rows' own commits.

pub mod block;
pub mod builder;
mod cache;
mod journal;
mod pause;
mod queue;
pub mod stale;
mod upkeep;

use std::sync::Arc;

use tokio::sync::oneshot;

use self::block::Block;
pub use self::cache::{PageCache, PageEdits};
pub use self::pause::Pause;
use crate::model::Text;
use crate::model::row::Tenant;
use crate::model::schema::IndexSchema;

/// What the builder tells the writer.
pub enum Message {
    /// A build starts. `ready` is told once every commit that the journal lacks has landed.
    Begin { tenant: Tenant, pauses: bool, ready: oneshot::Sender<()> },
    /// That build is over. `landed` is told once Redis has its block.
    End { tenant: Tenant, pauses: bool, draft: Option<Draft>, landed: oneshot::Sender<()> },
}

/// A block as it was at one version of its tenant.
pub struct Draft {
    pub name: Text,
    /// The name that the requester looks it up by, where that is another.
    pub alias: Option<Text>,
    pub block: Block,
    pub version: u64,
    pub schema: Arc<IndexSchema>,
}
