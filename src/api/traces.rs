//! OTLP/HTTP: takes in the tool spans of an export, and answers in the export's own encoding.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use serde::Serialize;

use super::{Api, ApiError, Json, Operation, Upload};
use crate::daemon::Daemon;
use crate::ingest::calls::Report;
use crate::ingest::otlp::{self, Encoding};

const PROTOBUF: &str = "application/x-protobuf";

/// `ExportTraceServiceResponse`
#[derive(prost::Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Exported {
    #[prost(message, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    partial_success: Option<PartialSuccess>,
}

#[derive(prost::Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_spans: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// `google.rpc.Status`, whose code OTLP does not use.
#[derive(prost::Message, Serialize)]
struct Refusal {
    #[prost(string, tag = "2")]
    message: String,
    /// The same, under the name that every other route uses.
    #[prost(string, tag = "100")]
    error: String,
}

pub(crate) fn routes(api: Api) -> Api {
    let summary = "Count the tool spans in an OTLP export, as protobuf or JSON";
    api.route(
        Operation::post("/v1/traces", summary).raw_body(PROTOBUF),
        export,
    )
}

async fn export(
    State(daemon): State<Daemon>,
    headers: HeaderMap,
    upload: Result<Upload, ApiError>,
) -> Response {
    let Some(encoding) = encoding(&headers) else {
        let problem = format!("the Content-Type must be {PROTOBUF} or application/json");
        return refuse(
            ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem),
            Encoding::Json,
        );
    };
    match count(&daemon, upload, encoding).await {
        Ok(report) => {
            daemon.metrics.rejected.inc_by(report.all_rejected());
            let partial_success = report.rejected.first().map(|first| PartialSuccess {
                rejected_spans: report.all_rejected().cast_signed(),
                error_message: format!("tool span {}: {}", first.line, first.error),
            });
            encode(Exported { partial_success }, encoding)
        }
        Err(error) => refuse(error, encoding),
    }
}

async fn count(
    daemon: &Daemon,
    upload: Result<Upload, ApiError>,
    encoding: Encoding,
) -> Result<Report, ApiError> {
    let upload = upload?;
    let counted = daemon.count(&upload.parcel, |counter, now| {
        let mut report = Report::default();
        for (place, span) in (1..).zip(otlp::tool_spans(&upload.body, encoding)?) {
            report.note(place, span.count(counter, daemon, now).map(drop));
        }
        Ok::<_, otlp::Malformed>(report)
    });
    (counted.await?).map_err(|cause| {
        ApiError::bad_request(format!("this is no OTLP export of traces: {cause}"))
    })
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let content_type = headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
    match content_type
        .split(';')
        .next()?
        .trim()
        .to_ascii_lowercase()
        .as_str()
    {
        PROTOBUF | "application/protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

fn encode(message: impl prost::Message + Serialize, encoding: Encoding) -> Response {
    match encoding {
        Encoding::Json => Json(message).into_response(),
        Encoding::Protobuf => {
            ([(header::CONTENT_TYPE, PROTOBUF)], message.encode_to_vec()).into_response()
        }
    }
}

fn refuse(ApiError { status, error }: ApiError, encoding: Encoding) -> Response {
    let message = error.clone();
    (status, encode(Refusal { message, error }, encoding)).into_response()
}
