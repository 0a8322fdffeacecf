//! The parts of `/openapi.json` that no handler or reply gives.
//!
//! Queries are read by hand, to be as forgiving as a web form needs. So the types here only describe them, and a test
//! holds their members against those of the parser.
#![expect(dead_code, reason = "the types are only ever turned into schemas")]

use std::collections::HashMap;

use serde::Deserialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::error::ErrorReply;

const ERRORS: &str = "The `code` names the cause; the manual lists each with its status.";

#[derive(OpenApi)]
#[openapi(
    info(
        version = "1",
        description = "Faceted search over JSON rows. Numbers and booleans in a request may also be sent as text, \
            and outside a scope null or \"\" means that a member is not given."
    ),
    components(schemas(ErrorReply))
)]
pub struct Api;

/// Adds what all routes share: the token, the errors, and that a body may be left out.
pub fn complete(mut api: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    api.security = Some(vec![SecurityRequirement::default(), SecurityRequirement::new("token", [""; 0])]);

    let body = Content::new(Some(Ref::from_schema_name(ErrorReply::name())));
    let error = ResponseBuilder::new().description(ERRORS).content("application/json", body).build();
    for operation in
        api.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten()
    {
        operation.responses.responses.insert("default".into(), error.clone().into());
        if let Some(RefOr::T(body)) = &mut operation.request_body {
            body.required = Some(Required::False);
        }
    }
    api
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TenantPath {
    pub index: String,
    pub tenant: String,
}

/// An xlsx, xls, xlsb, ods, CSV or TSV file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct FileBody(Vec<u8>);

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OptionsParameters {
    #[param(nullable = false, max_length = 1000)]
    q: Option<String>,
    #[param(nullable = false, min_length = 1)]
    upload: Option<String>,
    #[param(nullable = false)]
    field: Option<String>,
    #[param(nullable = false, max_length = 256)]
    r#match: Option<String>,
    #[param(nullable = false, inline)]
    order: Option<ValueOrder>,
    #[param(nullable = false, maximum = 4_294_967_295_u64)]
    offset: Option<u64>,
    #[param(nullable = false, maximum = 100_000)]
    limit: Option<u32>,
}

#[derive(ToSchema)]
#[schema(as = Query)]
pub struct QueryBody {
    #[serde(flatten)]
    rows: Rows,
    sort: Option<Sort>,
    #[schema(minimum = 1)]
    page: Option<u64>,
    /// 20 unless told.
    #[schema(minimum = 1, maximum = 1000)]
    page_size: Option<u32>,
    /// Rows to pass over, in place of `page`.
    offset: Option<u64>,
    /// The `next` of an earlier reply, in place of `page`.
    after: Option<String>,
    ids_only: Option<bool>,
    /// The members of `details` to return.
    fields: Option<Vec<String>>,
    #[schema(max_items = 256)]
    facets: Option<Vec<FacetQuery>>,
    /// The fields to add up.
    #[schema(max_items = 256)]
    stats: Option<Vec<String>>,
}

#[derive(ToSchema)]
#[schema(as = OptionsQuery)]
pub struct OptionsBody {
    #[serde(flatten)]
    rows: Rows,
    field: Option<String>,
    #[schema(max_length = 256)]
    r#match: Option<String>,
    order: Option<ValueOrder>,
    #[schema(maximum = 4_294_967_295_u64)]
    offset: Option<u64>,
    /// 1,000 unless told.
    #[schema(maximum = 100_000)]
    limit: Option<u32>,
}

/// Which rows are meant.
#[derive(ToSchema)]
struct Rows {
    /// The search box: each word must be found in some field.
    #[schema(max_length = 1000)]
    q: Option<String>,
    q_fields: Option<Vec<String>>,
    /// Whether a word may be pinyin, or have a slip; true unless told.
    fuzzy: Option<bool>,
    #[schema(nullable = false)]
    scope: Option<Scope>,
    /// A scope on the index's `upload_column`.
    #[schema(nullable = false, min_length = 1)]
    upload: Option<String>,
    filter: Option<Filter>,
    /// At least one must hold.
    #[schema(max_items = 100)]
    any: Option<Vec<Filter>>,
    id: Option<Condition>,
    order_value: Option<OrderValue>,
}

/// A condition for each field.
#[derive(ToSchema)]
struct Filter(HashMap<String, Condition>);

/// Conditions that the app imposes. No part of them may be empty.
#[derive(ToSchema)]
#[serde(untagged)]
enum Scope {
    One(Filter),
    All(Vec<Filter>),
}

#[derive(ToSchema)]
#[serde(untagged)]
enum Condition {
    Value(Scalar),
    AnyOf(Vec<Scalar>),
    Operators(Operators),
}

#[derive(ToSchema)]
#[serde(untagged)]
enum Scalar {
    Text(String),
    Number(f64),
    Boolean(bool),
}

#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
struct Operators {
    #[schema(max_length = 256)]
    r#match: Option<String>,
    #[schema(max_length = 256)]
    contains: Option<String>,
    #[schema(no_recursion)]
    not: Option<Box<Condition>>,
    blank: Option<bool>,
    gt: Option<Scalar>,
    gte: Option<Scalar>,
    lt: Option<Scalar>,
    lte: Option<Scalar>,
}

#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
struct OrderValue {
    gt: Option<f64>,
    gte: Option<f64>,
    lt: Option<f64>,
    lte: Option<f64>,
}

/// One key, or up to eight.
#[derive(ToSchema)]
#[serde(untagged)]
enum Sort {
    One(SortKey),
    Several(Vec<SortKey>),
}

#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
struct SortKey {
    field: Option<String>,
    descending: Option<bool>,
}

#[derive(ToSchema)]
#[serde(untagged)]
enum FacetQuery {
    Field(String),
    Options(FacetOptions),
}

#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
struct FacetOptions {
    field: String,
    order: Option<ValueOrder>,
    /// 1,000 unless told.
    #[schema(maximum = 100_000)]
    limit: Option<u32>,
    /// The fields to add up for each value.
    stats: Option<Vec<String>>,
}

#[derive(ToSchema)]
#[serde(rename_all = "lowercase")]
enum ValueOrder {
    Natural,
    Count,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};
    use utoipa::PartialSchema;

    use super::*;
    use crate::query::{OptionsQuery, Query};

    fn members_of(schema: &Value) -> BTreeSet<String> {
        let own = schema["properties"].as_object().into_iter().flat_map(|members| members.keys().cloned());
        own.chain(schema["allOf"].as_array().into_iter().flatten().flat_map(members_of)).collect()
    }

    /// The parser names the members that it knows when it meets another.
    fn known_to_the_parser(refusal: crate::Error) -> BTreeSet<String> {
        refusal.to_string().split_once("known are ").unwrap().1.split(", ").map(String::from).collect()
    }

    #[test]
    fn the_schemas_have_the_members_that_the_parser_knows() {
        let unknown = json!({"?": 1});
        for (schemas, query) in [
            (vec![Rows::schema(), QueryBody::schema()], unknown.clone()),
            (vec![Operators::schema()], json!({"id": unknown})),
            (vec![OrderValue::schema()], json!({"order_value": unknown})),
            (vec![SortKey::schema()], json!({"sort": unknown})),
            (vec![FacetOptions::schema()], json!({"facets": [unknown]})),
        ] {
            assert_eq!(
                members_of(&json!({"allOf": schemas})),
                known_to_the_parser(Query::from_json(&query).unwrap_err())
            );
        }
        let options = json!({"allOf": [Rows::schema(), OptionsBody::schema()]});
        assert_eq!(members_of(&options), known_to_the_parser(OptionsQuery::from_json(&unknown).unwrap_err()));
    }
}
