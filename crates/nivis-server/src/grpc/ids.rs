//! `nivis.v1.Ids`.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use nivis::Details;
use nivis::internal::error;
use tonic::{Request, Response, Status};

use super::proto::decode_request::Source;
use super::proto::{Alternative, DecodeRequest, Decoded, NextRequest, StreamRequest, ids_server};
use crate::service::{Caller, Pass, Protocol, Reading, Refusal, bearer};

const DEFAULT_NAME: &str = "snowflake";
/// 32 KiB of integers: large enough that framing costs nothing, small enough to stay in cache.
const DEFAULT_BATCH_SIZE: usize = 4096;

/// `nivis.v1.Batch`. Packed `fixed64` values are, on the wire, their little-endian bytes. Given as
/// bytes they are copied at once, where prost would write each number by itself.
#[derive(prost::Message)]
pub struct Batch {
    #[prost(bytes = "bytes", tag = "1")]
    ids: Bytes,
    #[prost(string, repeated, tag = "2")]
    texts: Vec<String>,
}

/// Numbers in the wire's byte order, which are sent from the buffer that they were issued into.
struct Packed(Vec<u64>);

impl AsRef<[u8]> for Packed {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

pub(super) struct Ids;

/// The HTTP port has read the request's token.
fn caller<T>(request: &Request<T>) -> Caller {
    Pass::caller(request.extensions(), Protocol::Grpc)
}

#[tonic::async_trait]
impl ids_server::Ids for Ids {
    type StreamStream = BoxStream<'static, Result<Batch, Status>>;

    async fn next(&self, request: Request<NextRequest>) -> Result<Response<Batch>, Status> {
        let mut caller = caller(&request);
        let NextRequest { name, count, key, date, request } = request.into_inner();
        let details =
            details(&caller, key.as_deref(), date.as_deref())?.request(request.as_deref());
        Ok(Response::new(batch(&mut caller, &name, count.max(1) as usize, details).await?))
    }

    async fn stream(
        &self,
        request: Request<StreamRequest>,
    ) -> Result<Response<Self::StreamStream>, Status> {
        let mut caller = caller(&request);
        let header = request.metadata().get("authorization");
        caller.keep(header.and_then(|header| bearer(header.as_encoded_bytes())));
        let request = request.into_inner();
        let feed = Feed {
            caller,
            left: if request.count == 0 { u64::MAX } else { request.count },
            request,
        };
        // A batch is issued only when the transport asks for one, which is the back-pressure.
        let batches = stream::try_unfold(feed, |mut feed| async {
            Ok(feed.next().await?.map(|batch| (batch, feed)))
        });
        Ok(Response::new(batches.boxed()))
    }

    async fn decode(&self, request: Request<DecodeRequest>) -> Result<Response<Decoded>, Status> {
        let caller = caller(&request);
        let DecodeRequest { id, source } = request.into_inner();
        let (layout, generator) = match &source {
            Some(Source::Layout(layout)) => (Some(layout.as_str()), None),
            Some(Source::Generator(generator)) => (None, Some(generator.as_str())),
            None => (None, None),
        };
        let decoded =
            caller.decode(&id, Reading { layout, generator, ..Reading::default() }).await?;
        let alternative = |other: &nivis::Alternative| Alternative {
            layout: other.layout.to_owned(),
            time: other.time.to_string(),
        };
        Ok(Response::new(Decoded {
            unix_ms: decoded.time.map(|time| time.0),
            time: decoded.time.map(|time| time.to_string()),
            fields: decoded.fields.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect(),
            id: decoded.id,
            layout: decoded.layout,
            warnings: decoded.warnings,
            notes: decoded.notes,
            assumed: decoded.assumed,
            alternatives: decoded.alternatives.iter().map(alternative).collect(),
        }))
    }
}

/// What is left of one stream.
struct Feed {
    caller: Caller,
    request: StreamRequest,
    left: u64,
}

impl Feed {
    async fn next(&mut self) -> Result<Option<Batch>, Refusal> {
        if self.left == 0 {
            return Ok(None);
        }
        if self.caller.service().shutdown().draining.has_begun() {
            return Err(error!(Closed, "this node is stopping; open the stream again").into());
        }
        self.caller.follow();
        let batch_size = match self.request.batch_size {
            0 => DEFAULT_BATCH_SIZE.min(self.caller.max_count()),
            size => size as usize,
        };
        let count = self.left.min(batch_size as u64);
        self.left -= count;
        let StreamRequest { name, key, date, .. } = &self.request;
        let details = details(&self.caller, key.as_deref(), date.as_deref())?;
        batch(&mut self.caller, name, count as usize, details).await.map(Some)
    }
}

fn details<'a>(
    caller: &Caller,
    key: Option<&'a str>,
    date: Option<&str>,
) -> Result<Details<'a>, Refusal> {
    let date = date.map(str::parse::<nivis::Date>).transpose().map_err(|it| caller.refused(it))?;
    Ok(Details::new().key(key).date(date))
}

async fn batch(
    caller: &mut Caller,
    name: &str,
    count: usize,
    details: Details<'_>,
) -> Result<Batch, Refusal> {
    caller.issue(if name.is_empty() { DEFAULT_NAME } else { name }, count, details).await?;
    let ids = caller.take_ids();
    if ids.as_numbers().is_none() {
        return Ok(Batch {
            ids: Bytes::new(),
            texts: ids.iter().map(|id| id.to_string()).collect(),
        });
    }
    let packed = Packed(ids.into_numbers().into_iter().map(u64::to_le).collect());
    Ok(Batch { ids: Bytes::from_owner(packed), texts: Vec::new() })
}
