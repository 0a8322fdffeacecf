-- The headers of each sheet in their order, which MySQL's JSON type forgets.
CREATE TABLE IF NOT EXISTS facetsync_uploads (
    id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
    prefix     VARBINARY(64)   NOT NULL DEFAULT 'fs',
    index_name VARBINARY(64)   NOT NULL,
    tenant     VARBINARY(512)  NOT NULL,
    name       VARBINARY(1020) NOT NULL,
    headers    MEDIUMTEXT      NOT NULL COMMENT 'a JSON list',
    checksum   VARBINARY(32)   NULL COMMENT 'of the file, to notice when it comes again',
    digest     INT UNSIGNED    AS (CRC32(CONCAT(name, CAST(headers AS BINARY)))) STORED COMMENT 'shows the worker any change',
    UNIQUE KEY by_name (prefix, index_name, tenant, name),
    KEY digests (prefix, index_name, tenant, digest)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4;
