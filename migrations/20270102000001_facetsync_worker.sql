-- The worker's own tables. `prefix` is redis.prefix, so that several deployments can share a database.

-- Who may write to Redis. Each renewal is also a marker in the binlog.
CREATE TABLE IF NOT EXISTS facetsync_leases (
    prefix     VARBINARY(64)   NOT NULL PRIMARY KEY,
    source     VARBINARY(36)   NOT NULL COMMENT 'names this database and its replicas',
    holder     VARBINARY(64)   NOT NULL DEFAULT '',
    epoch      BIGINT UNSIGNED NOT NULL DEFAULT 0,
    marker     BIGINT UNSIGNED NOT NULL DEFAULT 0,
    expires_at BIGINT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Unix microseconds'
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS facetsync_checkpoints (
    prefix     VARBINARY(64) NOT NULL PRIMARY KEY,
    checkpoint MEDIUMBLOB    NOT NULL COMMENT 'JSON'
) ENGINE = InnoDB;

-- How far each tenant had got in Redis, to notice when Redis loses writes.
CREATE TABLE IF NOT EXISTS facetsync_tenants (
    prefix     VARBINARY(64)   NOT NULL,
    index_name VARBINARY(64)   NOT NULL,
    tenant     VARBINARY(1536) NOT NULL,
    version    BIGINT UNSIGNED NOT NULL,
    PRIMARY KEY (prefix, index_name, tenant)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- `reindex` commands that wait for the leader.
CREATE TABLE IF NOT EXISTS facetsync_requests (
    id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
    prefix     VARBINARY(64)   NOT NULL,
    index_name VARBINARY(64)   NOT NULL,
    tenant     VARBINARY(512)  NULL
) ENGINE = InnoDB;

-- Changed rows, where source = "outbox".
CREATE TABLE IF NOT EXISTS facetsync_outbox (
    id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
    prefix     VARBINARY(64)   NOT NULL DEFAULT 'fs',
    index_name VARBINARY(64)   NOT NULL,
    tenant     BLOB            NULL COMMENT 'the tenant before the change',
    row_id     BLOB            NULL COMMENT 'NULL asks for a reconcile'
) ENGINE = InnoDB;
