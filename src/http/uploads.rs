//! Imports, lists and deletes uploads. These routes alone use MySQL, which they connect to for each request.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{self, Path, State};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::IntoParams;

use super::App;
use super::caller::{TenantCaller, Writer};
use super::connection::save_body;
use super::error::Failure;
use super::openapi::{FileBody, TenantPath};
use super::routes::{Parameters, Reply};
use crate::error::{Error, Result};
use crate::transfer::import::{Import, Imported, import};
use crate::transfer::sheet::options::{parse_delimiter, parse_encoding, parse_rows};
use crate::transfer::sheet::{Dates, Decimals, ExtraRows, SheetOptions};
use crate::transfer::uploads::{self, Deleted, Uploads};

const MAX_UPLOAD_BYTES: u64 = 512 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImportParameters {
    /// What to call the upload. With it, the same file may be added again.
    upload: Option<String>,
    /// What to call the upload otherwise.
    file_name: Option<String>,
    /// Swap the rows of the upload of that name for these.
    #[param(value_type = Option<bool>)]
    replace: Option<Flag>,
    /// Say how the file is read, and add nothing.
    #[param(value_type = Option<bool>)]
    dry_run: Option<Flag>,
    sheet: Option<String>,
    /// A row from 1, or a range such as `1-2`.
    header_row: Option<String>,
    /// One character, or `tab`.
    delimiter: Option<String>,
    /// Of a text file, such as `gbk`.
    encoding: Option<String>,
    #[param(inline)]
    dates: Option<Dates>,
    #[param(inline)]
    decimals: Option<Decimals>,
    #[param(inline)]
    extra_rows: Option<ExtraRows>,
    /// A JSON object with text for other columns of the table. Not for a tenant token.
    set: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Flag {
    #[serde(alias = "1")]
    True,
    #[serde(alias = "0")]
    False,
}

/// Adds a spreadsheet's rows to MySQL, all or nothing
#[utoipa::path(
    post,
    path = "/v1/indexes/{index}/tenants/{tenant}/uploads",
    operation_id = "importUpload",
    params(TenantPath, ImportParameters),
    request_body(content = inline(FileBody), content_type = "application/octet-stream"),
    responses((status = OK, description = "How the file was read", body = Imported)),
)]
pub async fn add(
    Writer(caller): Writer,
    State(app): State<Arc<App>>,
    parameters: Parameters<Map<String, Value>>,
    body: axum::body::Body,
) -> Reply<Imported> {
    let extract::Query(mut parameters) = parameters?;
    // A form sends the inputs that were left empty too.
    parameters.retain(|_, value| value != "");
    let parameters: ImportParameters = serde_json::from_value(parameters.into()).map_err(invalid)?;
    if parameters.set.is_some() {
        caller.require_operator()?;
    }
    let sheet = sheet_options(&parameters)?;
    let values = parameters.set.as_deref().map(values_in).transpose()?.unwrap_or_default();

    let turn = app.import_turns.wait_for_one(&caller).await?;
    let file = save_body(body, MAX_UPLOAD_BYTES).await.map_err(|failure| caller.shown(failure))?;
    let request = Import {
        file: file.path().into(),
        file_name: parameters.file_name,
        index: &caller.index,
        tenant: &caller.tenant,
        upload: parameters.upload,
        replace: parameters.replace == Some(Flag::True),
        dry_run: parameters.dry_run == Some(Flag::True),
        sheet,
        values,
        turn: Box::new(turn),
    };
    import(caller.searcher.config(), request, |_, _| {}).await.map(Json).map_err(|error| caller.shown(error))
}

/// The tenant's uploads
#[utoipa::path(
    get,
    path = "/v1/indexes/{index}/tenants/{tenant}/uploads",
    operation_id = "listUploads",
    params(TenantPath),
    responses((status = OK, description = "The uploads", body = Uploads)),
)]
pub async fn list(caller: TenantCaller, State(app): State<Arc<App>>) -> Reply<Uploads> {
    caller.require_no_scope()?;
    let _turn = app.listing_turns.wait_for_one(&caller).await?;
    let found = uploads::list(caller.searcher.config(), &caller.index, &caller.tenant).await;
    found.map(Json).map_err(|error| caller.shown(error))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct UploadPath {
    name: String,
}

/// Deletes an upload's rows from MySQL
#[utoipa::path(
    delete,
    path = "/v1/indexes/{index}/tenants/{tenant}/uploads/{name}",
    operation_id = "deleteUpload",
    params(TenantPath, UploadPath),
    responses((status = OK, description = "How many rows it had", body = Deleted)),
)]
pub async fn delete(
    Writer(caller): Writer,
    State(app): State<Arc<App>>,
    path: Result<Path<UploadPath>, PathRejection>,
) -> Reply<Deleted> {
    let Path(UploadPath { name }) = path?;
    let _turn = app.import_turns.wait_for_one(&caller).await?;
    let deleted = uploads::delete(caller.searcher.config(), &caller.index, &caller.tenant, &name).await;
    deleted.map(Json).map_err(|error| caller.shown(error))
}

fn sheet_options(given: &ImportParameters) -> Result<SheetOptions, Failure> {
    Ok(SheetOptions {
        sheet: given.sheet.clone(),
        header_rows: parsed("header_row", &given.header_row, parse_rows)?,
        delimiter: parsed("delimiter", &given.delimiter, parse_delimiter)?,
        encoding: parsed("encoding", &given.encoding, parse_encoding)?,
        dates: given.dates,
        decimals: given.decimals,
        extra_rows: given.extra_rows,
    })
}

fn parsed<T>(name: &str, text: &Option<String>, parse: fn(&str) -> Result<T, &'static str>) -> Result<Option<T>> {
    text.as_deref().map(parse).transpose().map_err(|advice| Error::Invalid(format!("for `{name}`, {advice}")))
}

fn values_in(json: &str) -> Result<Vec<(String, String)>> {
    let values: BTreeMap<String, Value> = serde_json::from_str(json).map_err(invalid)?;
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Ok(values.into_iter().map(|(column, value)| (column, text(value))).collect())
}

fn invalid(error: serde_json::Error) -> Error {
    Error::Invalid(format!("a parameter is wrong: {error}"))
}
