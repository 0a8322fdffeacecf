//! Answers queries from Redis alone: from a cached page where there is one, else from the tenant's columns.
//!
//! Every process does this the same way, whether or not it leads.

#[cfg(feature = "export")]
mod all_rows;
mod evaluator;
mod fetch;
mod filler;
mod head;
mod head_start;
mod load;
mod memory;
mod page;
mod requests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use self::evaluator::{Evaluator, Needs};
use self::head_start::RecentListings;
use self::load::Source;
use self::requests::PageRequests;

#[cfg(feature = "export")]
pub(crate) use self::all_rows::{AllRows, Chunk};
pub(crate) use self::head::Head;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::row::TenantRef;
use crate::model::schema::IndexSchema;
use crate::query::shown::FieldList;
use crate::query::{Facet, Options, OptionsQuery, Page, Query, State, check_fields};
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::index_meta::Summary;
use crate::redis::stamp::Stamp;
use crate::redis::{headers, in_use, index_meta, rows};

const WARM_UPS_AT_ONCE: usize = 4;

/// Reads the indexes. It needs Redis only, reconnects by itself, and is cheap to clone.
#[derive(Clone)]
pub struct Searcher {
    access: Arc<Access>,
    evaluator: Arc<Evaluator>,
    recent: Arc<RecentListings>,
    requests: Arc<PageRequests>,
}

/// What a query has found out about its tenant before evaluating.
struct Opened {
    state: State,
    pending: bool,
    schema: Arc<IndexSchema>,
    /// Nothing for a tenant that has never had a row.
    source: Option<Source>,
}

impl Searcher {
    pub async fn connect(config: &Config) -> Result<Self> {
        let access = Arc::new(Access::connect(config).await?);
        let timeout = Duration::from_secs(config.pages.timeout_seconds.into());
        let evaluator = Arc::new(Evaluator::new(config.pages.memory_mib.saturating_mul(1 << 20), timeout));
        let requests = Arc::new(PageRequests::new(access.clone()));
        Ok(Self { access, evaluator, recent: Arc::default(), requests })
    }

    pub fn config(&self) -> &Config {
        &self.access.config
    }

    pub(crate) fn access(&self) -> &Arc<Access> {
        &self.access
    }

    /// What the tenants' columns take now.
    pub(crate) fn column_bytes(&self) -> usize {
        self.evaluator.memory.used()
    }

    /// One page of one tenant's rows.
    pub async fn page(&self, index: &str, tenant: &str, query: &Query) -> Result<Page> {
        let tenant = self.tenant_ref(index, tenant).await?;
        let page = self.access.retrying(|redis| self.read_page(redis, &tenant, query)).await?;
        let outcome = if page.cached { "facetsync_page_hits_total" } else { "facetsync_page_misses_total" };
        metrics::counter!(outcome).increment(1);
        Ok(page)
    }

    /// Dropdown values with their counts.
    pub async fn options(&self, index: &str, tenant: &str, query: &OptionsQuery) -> Result<Options> {
        let tenant = self.tenant_ref(index, tenant).await?;
        self.access.retrying(|redis| self.read_options(redis, &tenant, query)).await
    }

    /// Loads the tenants that any process has queried lately, the latest first, while there is room.
    pub(crate) async fn warm_up(&self) -> Result<()> {
        for (index, keys) in self.access.keys.iter().enumerate() {
            let tenants = self.access.retrying(|redis| async move { in_use::tenants(&redis, keys).await }).await?;
            let load = |tenant| async move {
                let tenant = TenantRef { index, tenant };
                if let Err(error) = self.access.retrying(|redis| self.preload(redis, &tenant)).await {
                    tracing::debug!(%error, "a tenant that was in use will be loaded by its first query");
                }
            };
            stream::iter(tenants).for_each_concurrent(WARM_UPS_AT_ONCE, load).await;
        }
        Ok(())
    }

    async fn preload(&self, redis: Redis, tenant: &TenantRef) -> Result<()> {
        if self.evaluator.memory.has_been_full() {
            return Ok(());
        }
        match self.open_now(redis, tenant, None).await?.source {
            Some(source) => self.evaluator.preload(&source).await,
            None => Ok(()),
        }
    }

    async fn tenant_ref(&self, index: &str, tenant: &str) -> Result<TenantRef> {
        let index = self.config().position_of(Some(index))?;
        Ok(TenantRef { index, tenant: self.access.tenant_named(index, tenant).await? })
    }

    async fn read_options(&self, redis: Redis, tenant: &TenantRef, query: &OptionsQuery) -> Result<Options> {
        let needs = Needs::of_options(query);
        let Opened { state, pending, source, .. } = self.open_now(redis, tenant, Some(&needs)).await?;
        let Some(source) = source else {
            let fields = query.field.iter().map(|name| Facet::without_values(name, 0)).collect();
            return Ok(Options { state, pending, fields });
        };
        self.note_use(&source.redis, tenant);
        let field = query.field.clone();
        let window = query.values.clone();
        let evaluation = self.evaluator.evaluate(&source, needs, move |snapshot, filter, budget| {
            let columns = &snapshot.columns;
            let rows = columns.filter(filter, budget)?.rows;
            let uploads = field.is_none().then(|| columns.uploads_of(&rows));
            Ok((columns.options(&rows, filter, field.as_deref(), &window, budget)?, uploads))
        });
        let (mut fields, uploads) = evaluation.await?;
        if let Some(uploads) = uploads {
            let order = self.read_headers(&source.redis, tenant, &uploads).await?;
            fields.sort_by_cached_key(|facet| order.sort_key(&facet.name));
        }
        Ok(Options { state, pending, fields })
    }

    /// The headers of these uploads in their sheets' order, or without any those of all the tenant's.
    /// A table without JSON has its columns in their place.
    pub(crate) async fn headers(&self, index: &str, tenant: &str, uploads: &[Text]) -> Result<FieldList> {
        let tenant = &self.tenant_ref(index, tenant).await?;
        self.access.retrying(|redis| async move { self.read_headers(&redis, tenant, uploads).await }).await
    }

    async fn read_headers(&self, redis: &Redis, tenant: &TenantRef, uploads: &[Text]) -> Result<FieldList> {
        let keys = &self.access.keys[tenant.index];
        if self.config().indexes[tenant.index].json_column.is_none() {
            let schemas = Summary::read(redis, keys).await?.meta.map(|meta| meta.schemas).unwrap_or_default();
            return Ok(FieldList::new(schemas.of(&tenant.tenant).document_columns().cloned().collect()));
        }
        headers::read(redis, keys, &tenant.tenant, uploads).await.map(FieldList::new)
    }

    /// Now and then, tells Redis that the tenant is still being read.
    fn note_use(&self, redis: &Redis, tenant: &TenantRef) {
        let resident = self.evaluator.memory.resident(tenant);
        if resident.is_due_for_renewal() {
            tokio::spawn(resident.renew(redis.clone(), self.access.keys[tenant.index].clone(), tenant.tenant.clone()));
        }
    }

    fn source(
        &self,
        redis: Redis,
        tenant: &TenantRef,
        schema: Arc<IndexSchema>,
        asked_at: Instant,
        version: u64,
    ) -> Source {
        let keys = self.access.tenant_keys(tenant);
        let deadline = asked_at + self.evaluator.timeout;
        Source { tenant: tenant.clone(), redis, keys, schema, asked_at, version: Some(version), deadline }
    }

    async fn open_now(&self, redis: Redis, tenant: &TenantRef, needs: Option<&Needs<'_>>) -> Result<Opened> {
        let asked_at = Instant::now();
        let stamp = Stamp::of(&redis, &self.access.tenant_keys(tenant)).await?;
        self.open(redis, tenant, stamp, asked_at, needs).await
    }

    /// A Cluster's shard may come back with a dump that has the rows of a tenant which the leader has forgotten since.
    async fn is_stray(&self, redis: &Redis, tenant: &TenantRef) -> Result<bool> {
        let keys = &self.access.keys[tenant.index];
        if !redis.is_cluster() || index_meta::is_registered(redis, keys, &tenant.tenant).await? {
            return Ok(false);
        }
        // A new tenant is registered after it gets its stamp, and before its first row is written.
        let has_rows = rows::counts(redis, std::iter::once(self.access.tenant_keys(tenant))).await? != [0];
        if !has_rows || index_meta::is_registered(redis, keys, &tenant.tenant).await? {
            return Ok(false);
        }
        index_meta::report_stray(redis, keys, &tenant.tenant).await.map(|()| true)
    }

    /// Tells a tenant without rows from one whose keys are lost or unfinished, which is an error.
    /// `stamp` was read after `asked_at`. The fields that a query `needs` are checked against the schema.
    async fn open(
        &self,
        redis: Redis,
        tenant: &TenantRef,
        mut stamp: Option<Stamp>,
        asked_at: Instant,
        needs: Option<&Needs<'_>>,
    ) -> Result<Opened> {
        let keys = self.access.tenant_keys(tenant);
        if stamp.is_none() && index_meta::is_registered(&redis, &self.access.keys[tenant.index], &tenant.tenant).await?
        {
            // A new tenant gets its stamp first, so it has one by now.
            stamp = Some(Stamp::of(&redis, &keys).await?.ok_or(Error::Incomplete)?);
        }
        let (state, schema) = self.access.condition(&redis, tenant, stamp).await?;
        if let Some(needs) = needs {
            check_fields(needs.filter, needs.read.as_deref().unwrap_or_default(), &schema)?;
        }
        let Some(stamp) = stamp else { return Ok(Opened { state, pending: false, schema, source: None }) };
        if !stamp.complete || self.is_stray(&redis, tenant).await? {
            return Err(Error::Incomplete);
        }
        let source = self.source(redis, tenant, schema.clone(), asked_at, stamp.version);
        Ok(Opened { state, pending: stamp.is_pending, schema, source: Some(source) })
    }
}
