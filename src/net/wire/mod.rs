//! Messages as bytes: the header's length in four bytes, the header in postcard, and then each
//! block's values.
//!
//! Nothing here knows a socket, so tests feed it bytes.

use std::io;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::blocks::{self, BlockHeader};
use super::message::Response;
use super::{Failure, FailureKind, Fragment, Input, Reply, Request, ValueId};
use crate::matrix::{Block, OutOfMemory, Pool, Shape};

/// Changes with any change to the messages or the layout of blocks. A new operation only takes a
/// new code.
pub const PROTOCOL_VERSION: u32 = 4;

const MAX_REQUEST_HEADER: usize = 8 << 20;
/// A reply's header can name every column of a wide dataset.
const MAX_REPLY_HEADER: usize = 64 << 20;
/// A header takes at most about this many times its size once it is decoded.
const DECODED_GROWTH: usize = 64;
/// Blocks are copied behind the header while the whole is this small, since every chunk has a cost.
const SMALL_MESSAGE: usize = 16 << 10;

/// A message could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WireError {
    #[error("the message ends early")]
    Ended(#[from] io::Error),
    #[error("the message is malformed: {0}")]
    Malformed(&'static str),
    #[error("the message has an operation or a setting that fedmat {} does not know", env!("CARGO_PKG_VERSION"))]
    Unknown,
    #[error("the {part} has {size} bytes, and the limit is {limit}")]
    TooLarge {
        part: &'static str,
        size: usize,
        limit: usize,
    },
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
}

impl From<WireError> for Failure {
    fn from(cause: WireError) -> Self {
        match cause {
            WireError::Ended(_) | WireError::Malformed(_) => {
                Self::new(FailureKind::Malformed, cause)
            }
            WireError::Unknown => Self::new(FailureKind::Unknown, cause),
            WireError::TooLarge { .. } | WireError::Memory(_) => {
                Self::new(FailureKind::Limit, cause)
            }
        }
    }
}

/// A message that is ready to send. It shares its large blocks' memory.
pub(crate) struct Encoded {
    head: Vec<u8>,
    blocks: Vec<Block>,
}

impl Encoded {
    pub fn raw(head: Vec<u8>) -> Self {
        Self {
            head,
            blocks: Vec::new(),
        }
    }

    pub fn request(request: &Request) -> Self {
        let upload = |input: &Input| {
            if let Input::Upload(block) = input {
                Some(block.clone())
            } else {
                None
            }
        };
        Self::new(
            request,
            request.inputs().iter().filter_map(upload).collect(),
        )
    }

    pub fn response(response: &Response) -> Self {
        Self::new(
            response,
            if let Ok(Reply::Ran(blocks)) = &response.outcome {
                blocks.clone()
            } else {
                Vec::new()
            },
        )
    }

    fn new(body: &impl Serialize, mut blocks: Vec<Block>) -> Self {
        let layouts: Vec<BlockHeader> = blocks.iter().map(BlockHeader::of).collect();
        let mut head =
            postcard::to_extend(&(body, &layouts), vec![0; 4]).expect("a header is plain data");
        let len = u32::try_from(head.len() - 4).unwrap_or(u32::MAX);
        head[..4].copy_from_slice(&len.to_le_bytes());
        if payload(&layouts) <= SMALL_MESSAGE {
            blocks
                .drain(..)
                .flat_map(blocks::chunks)
                .for_each(|chunk| head.extend_from_slice(&chunk));
        }
        Self { head, blocks }
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Bytes> + Send {
        std::iter::once(self.head.into()).chain(self.blocks.into_iter().flat_map(blocks::chunks))
    }
}

/// A request whose uploads are still to come, so that the worker can make room for them.
pub(crate) struct RequestHead(Header<Request<()>>);

impl RequestHead {
    pub async fn read(
        stream: &mut (impl AsyncRead + Unpin),
        pool: &Pool,
    ) -> Result<Self, WireError> {
        Header::read(stream, pool, MAX_REQUEST_HEADER)
            .await
            .map(Self)
    }

    /// The bytes of the whole request.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn frees(&self) -> &[ValueId] {
        if let Request::Run(fragment) = &self.0.body {
            &fragment.free
        } else {
            &[]
        }
    }

    /// Reads the rest, unless the whole has more than `limit` bytes.
    pub async fn finish(
        self,
        stream: &mut (impl AsyncRead + Unpin),
        pool: &Pool,
        limit: usize,
    ) -> Result<Request, WireError> {
        let Header {
            body,
            layouts,
            size,
        } = self.0;
        if size > limit {
            return Err(WireError::TooLarge {
                part: "request",
                size,
                limit,
            });
        }
        let mut uploads = read_blocks(stream, layouts, pool).await?.into_iter();
        let miscounted = || WireError::Malformed("its blocks are not the ones that it names");
        let request = match body {
            Request::Open(opens) => Request::Open(opens),
            Request::List => Request::List,
            Request::Run(Fragment {
                free,
                inputs,
                program,
                keep,
                fetch,
                save,
                is_timed,
            }) => {
                let filled = inputs.into_iter().map(|input| match input {
                    Input::Held(id) => Some(Input::Held(id)),
                    Input::Upload(()) => uploads.next().map(Input::Upload),
                });
                let inputs = filled.collect::<Option<_>>().ok_or_else(miscounted)?;
                Request::Run(Fragment {
                    free,
                    inputs,
                    program,
                    keep,
                    fetch,
                    save,
                    is_timed,
                })
            }
        };
        if uploads.next().is_some() {
            Err(miscounted())
        } else {
            Ok(request)
        }
    }
}

/// Reads a response, and returns it with its size. Blocks of other shapes than `expected` are never
/// allocated.
pub(crate) async fn read_response(
    stream: &mut (impl AsyncRead + Unpin),
    pool: &Pool,
    expected: &[Shape],
) -> Result<(Response, u64), WireError> {
    let Header::<Response> {
        mut body,
        layouts,
        size,
    } = Header::read(stream, pool, MAX_REPLY_HEADER).await?;
    let expected = if matches!(body.outcome, Ok(Reply::Ran(_))) {
        expected
    } else {
        &[]
    };
    if !layouts
        .iter()
        .map(BlockHeader::shape)
        .eq(expected.iter().copied())
    {
        return Err(WireError::Malformed(
            "its blocks have other shapes than were asked for",
        ));
    }
    let fetched = read_blocks(stream, layouts, pool).await?;
    if let Ok(Reply::Ran(blocks)) = &mut body.outcome {
        *blocks = fetched;
    }
    Ok((body, size as u64))
}

struct Header<T> {
    body: T,
    layouts: Vec<BlockHeader>,
    /// Of the whole message. It saturates.
    size: usize,
}

impl<T: DeserializeOwned> Header<T> {
    async fn read(
        stream: &mut (impl AsyncRead + Unpin),
        pool: &Pool,
        limit: usize,
    ) -> Result<Self, WireError> {
        let size = stream.read_u32_le().await? as usize;
        if size > limit {
            return Err(WireError::TooLarge {
                part: "header",
                size,
                limit,
            });
        }
        // A worker that is out of memory must still read the small request that frees some.
        let _reserved = (size > SMALL_MESSAGE)
            .then(|| pool.reserve(size.saturating_mul(DECODED_GROWTH)))
            .transpose()?;
        let mut bytes = vec![0; size];
        stream.read_exact(&mut bytes).await?;
        match postcard::take_from_bytes::<(T, Vec<BlockHeader>)>(&bytes) {
            Ok(((body, layouts), [])) => Ok(Self {
                body,
                size: payload(&layouts).saturating_add(4 + size),
                layouts,
            }),
            Err(postcard::Error::SerdeDeCustom) => Err(WireError::Unknown),
            _ => Err(WireError::Malformed("its header cannot be decoded")),
        }
    }
}

fn payload(layouts: &[BlockHeader]) -> usize {
    layouts
        .iter()
        .map(BlockHeader::bytes)
        .fold(0, usize::saturating_add)
}

/// Reads the rest of a message.
async fn read_blocks(
    stream: &mut (impl AsyncRead + Unpin),
    layouts: Vec<BlockHeader>,
    pool: &Pool,
) -> Result<Vec<Block>, WireError> {
    pool.check(payload(&layouts))?;
    let mut blocks = Vec::new();
    for layout in layouts {
        blocks.push(layout.read(stream, pool).await?);
    }
    match stream.read(&mut [0]).await? {
        0 => Ok(blocks),
        _ => Err(WireError::Malformed("bytes follow its end")),
    }
}

#[cfg(test)]
mod tests;
