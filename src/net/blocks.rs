//! Blocks on the wire: a small description in the header, and then raw little-endian values.

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::wire::WireError;
use crate::matrix::{
    Block, Column, Columns, Dense, Labels, Malformed, Pool, Pooled, Shape, Sparse, Text,
};

const _: () = assert!(
    cfg!(target_endian = "little"),
    "values travel as they lie in memory"
);

/// A slice with gaps between its rows is gathered about this many values at a time.
const GATHERED_VALUES: usize = 1 << 17;
/// About what a label takes in memory beside its text.
const BYTES_A_LABEL: usize = 96;

/// What a receiver must know before a block's values arrive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum BlockHeader {
    Dense(Shape),
    /// Each row's number of entries, then their columns, then their values.
    Sparse {
        shape: Shape,
        nonzeros: usize,
    },
    /// One column after another.
    Frame {
        rows: usize,
        columns: Vec<ColumnLayout>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum ColumnLayout {
    Numbers,
    /// Each row's code, then each label's length, then the labels. Only those that some row has are
    /// sent.
    Text {
        labels: usize,
        bytes: usize,
    },
}

impl From<Malformed> for WireError {
    fn from(Malformed(how): Malformed) -> Self {
        Self::Malformed(how)
    }
}

impl BlockHeader {
    pub fn of(block: &Block) -> Self {
        let column = |column: &Column| match column {
            Column::Numbers(_) => ColumnLayout::Numbers,
            Column::Text(text) => {
                let (labels, bytes) = text.levels().fold((0, 0), |(labels, bytes), (label, _)| {
                    (labels + 1, bytes + label.len())
                });
                ColumnLayout::Text { labels, bytes }
            }
        };
        match block {
            Block::Dense(dense) => Self::Dense(dense.shape()),
            Block::Sparse(sparse) => Self::Sparse {
                shape: sparse.shape(),
                nonzeros: sparse.nonzeros(),
            },
            Block::Frame(frame) => Self::Frame {
                rows: frame.shape().rows,
                columns: frame.columns().iter().map(column).collect(),
            },
        }
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Dense(shape) | Self::Sparse { shape, .. } => *shape,
            Self::Frame { rows, columns } => Shape::new(*rows, columns.len()),
        }
    }

    /// The bytes that follow the header for this block. It saturates.
    pub fn bytes(&self) -> usize {
        let total = |parts: &[(usize, usize)]| {
            parts.iter().fold(0usize, |sum, (count, size)| {
                sum.saturating_add(count.saturating_mul(*size))
            })
        };
        match *self {
            Self::Dense(shape) => shape.bytes(),
            Self::Sparse { shape, nonzeros } => total(&[(shape.rows, 4), (nonzeros, 4 + 8)]),
            Self::Frame { rows, ref columns } => {
                let bytes = |column: &ColumnLayout| match *column {
                    ColumnLayout::Numbers => total(&[(rows, 8)]),
                    ColumnLayout::Text { labels, bytes } => {
                        total(&[(rows, 4), (labels, 4), (bytes, 1)])
                    }
                };
                columns.iter().map(bytes).fold(0, usize::saturating_add)
            }
        }
    }

    /// Reads the values straight into the memory that they will stay in.
    pub async fn read(
        self,
        stream: &mut (impl AsyncRead + Unpin),
        pool: &Pool,
    ) -> Result<Block, WireError> {
        let mut reader = Reader { stream, pool };
        Ok(match self {
            Self::Dense(shape) => reader.dense(shape).await?.into(),
            Self::Sparse { shape, nonzeros } => reader.sparse(shape, nonzeros).await?.into(),
            Self::Frame {
                rows,
                columns: layouts,
            } => {
                let mut columns = Vec::new();
                for layout in layouts {
                    columns.push(match layout {
                        ColumnLayout::Numbers => {
                            Column::Numbers(reader.dense(Shape::new(rows, 1)).await?)
                        }
                        ColumnLayout::Text { labels, bytes } => {
                            Column::Text(reader.text(rows, labels, bytes).await?)
                        }
                    });
                }
                Columns::new(rows, columns)?.into()
            }
        })
    }
}

struct Reader<'a, S> {
    stream: &'a mut S,
    pool: &'a Pool,
}

impl<S: AsyncRead + Unpin> Reader<'_, S> {
    async fn values<T: Pod>(&mut self, len: usize) -> Result<Pooled<T>, WireError> {
        let mut values = Pooled::<T>::take(self.pool, len)?;
        self.stream
            .read_exact(bytemuck::cast_slice_mut(&mut values))
            .await?;
        Ok(values)
    }

    async fn dense(&mut self, shape: Shape) -> Result<Dense, WireError> {
        Ok(Dense::new(shape, self.values::<f64>(shape.cells()).await?))
    }

    async fn sparse(&mut self, shape: Shape, nonzeros: usize) -> Result<Sparse, WireError> {
        let lens = self.values::<u32>(shape.rows).await?;
        let mut starts = Pooled::filled(self.pool, shape.rows + 1, 0usize)?;
        lens.iter()
            .enumerate()
            .for_each(|(row, &len)| starts[row + 1] = starts[row].saturating_add(len as usize));
        Ok(Sparse::new(
            shape.cols,
            starts,
            self.values(nonzeros).await?,
            self.values(nonzeros).await?,
        )?)
    }

    async fn text(&mut self, rows: usize, labels: usize, bytes: usize) -> Result<Text, WireError> {
        const BAD_LABELS: WireError =
            WireError::Malformed("its labels are not distinct pieces of UTF-8 text");
        let _reserved = self
            .pool
            .reserve(labels.saturating_mul(BYTES_A_LABEL).saturating_add(bytes))?;
        let (codes, lens) = (
            self.values::<u32>(rows).await?,
            self.values::<u32>(labels).await?,
        );
        let bytes = self.values::<u8>(bytes).await?;
        let (mut rest, mut distinct) = (&bytes[..], Labels::default());
        for (code, &len) in lens.iter().enumerate() {
            let label = rest
                .split_off(..len as usize)
                .and_then(|label| str::from_utf8(label).ok());
            label
                .filter(|label| distinct.code(label) as usize == code)
                .ok_or(BAD_LABELS)?;
        }
        if rest.is_empty() {
            Ok(Text::new(codes, distinct.into_vec()).counted(self.pool)?)
        } else {
            Err(BAD_LABELS)
        }
    }
}

/// The bytes that [`BlockHeader::read`] reads.
pub(super) fn chunks(block: Block) -> Box<dyn Iterator<Item = Bytes> + Send> {
    match block {
        Block::Dense(dense) => Box::new(dense_chunks(dense)),
        Block::Sparse(sparse) => {
            let lens = words(
                sparse
                    .starts()
                    .windows(2)
                    .map(|ends| (ends[1] - ends[0]) as u32),
            );
            let columns = Shared(sparse.clone(), |sparse| {
                bytemuck::cast_slice(sparse.columns())
            });
            let values = Shared(sparse, |sparse| bytemuck::cast_slice(sparse.values()));
            Box::new([lens, Bytes::from_owner(columns), Bytes::from_owner(values)].into_iter())
        }
        Block::Frame(frame) => {
            Box::new(
                (0..frame.shape().cols).flat_map(move |col| match &frame.columns()[col] {
                    Column::Numbers(numbers) => chunks(numbers.clone().into()),
                    Column::Text(text) => Box::new(text_chunks(text).into_iter()),
                }),
            )
        }
    }
}

/// Labels are numbered afresh as the rows come, so that nothing shows of rows that were left out or
/// reordered.
fn text_chunks(text: &Text) -> [Bytes; 3] {
    let mut labels = Labels::default();
    let codes = words((0..text.codes().len()).map(|row| {
        text.get(row)
            .map_or(Text::MISSING, |label| labels.code(label))
    }));
    let labels = labels.into_vec();
    [
        codes,
        words(labels.iter().map(|label| label.len() as u32)),
        labels.concat().into(),
    ]
}

fn words(words: impl Iterator<Item = u32>) -> Bytes {
    words.flat_map(u32::to_le_bytes).collect()
}

/// Whole rows at a time. Rows that lie side by side in memory are not copied.
fn dense_chunks(dense: Dense) -> impl Iterator<Item = Bytes> + Send {
    let shape = dense.shape();
    let rows = if shape.cells() == 0 { 0 } else { shape.rows };
    let step = if dense.view().as_slice().is_some() {
        rows
    } else {
        GATHERED_VALUES / shape.cols
    }
    .max(1);
    (0..rows).step_by(step).map(move |first| {
        let part = dense.slice(crate::matrix::Rect::new(
            first..rows.min(first + step),
            0..shape.cols,
        ));
        let has_gaps = part.view().as_slice().is_none();
        let gapless = if has_gaps {
            Dense::new(part.shape(), part.to_vec())
        } else {
            part
        };
        Bytes::from_owner(Shared(gapless, |dense| {
            bytemuck::cast_slice(dense.view().with_gaps())
        }))
    })
}

/// Some of a block's memory, as bytes.
struct Shared<T>(T, fn(&T) -> &[u8]);

impl<T> AsRef<[u8]> for Shared<T> {
    fn as_ref(&self) -> &[u8] {
        self.1(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Rect;

    fn read(layout: BlockHeader, mut bytes: &[u8]) -> Result<Block, WireError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        runtime.block_on(layout.read(&mut bytes, &Pool::with_limit(1 << 20)))
    }

    fn sent(block: &Block) -> Vec<u8> {
        let bytes: Vec<u8> = chunks(block.clone()).flatten().collect();
        assert_eq!(bytes.len(), BlockHeader::of(block).bytes());
        bytes
    }

    fn sparse() -> Block {
        let dense = Dense::new(
            Shape::new(3, 3),
            vec![0.0, 1.0, 2.0, 0.0, 0.0, 0.0, 3.0, 0.0, 0.0],
        );
        Sparse::from_dense(dense.view(), &Pool::default())
            .unwrap()
            .into()
    }

    fn frame() -> Block {
        let pool = Pool::default();
        let text = Text::from_cells(
            [Some("left out"), Some("b"), None, Some("é")].into_iter(),
            &pool,
        )
        .unwrap();
        let numbers = Dense::new(Shape::new(4, 2), (0..8).map(f64::from).collect::<Vec<_>>())
            .slice(Rect::new(0..4, 1..2));
        Columns::new(4, vec![Column::Text(text), Column::Numbers(numbers)])
            .unwrap()
            .take(1..4, &pool)
            .unwrap()
            .into()
    }

    #[test]
    fn a_sparse_block_arrives_sparse() {
        let arrived = read(BlockHeader::of(&sparse()), &sent(&sparse())).unwrap();
        assert_eq!(arrived.nonzeros(), Some(3));
        assert_eq!(
            arrived.to_dense(&Pool::default()).unwrap().to_vec(),
            [0.0, 1.0, 2.0, 0.0, 0.0, 0.0, 3.0, 0.0, 0.0]
        );
    }

    #[test]
    fn a_frame_carries_only_the_labels_of_its_rows() {
        let Block::Frame(arrived) = read(BlockHeader::of(&frame()), &sent(&frame())).unwrap()
        else {
            panic!("not a frame")
        };
        let [Column::Text(text), Column::Numbers(numbers)] = arrived.columns() else {
            panic!("other kinds")
        };
        assert_eq!(text.labels(), ["b", "é"]);
        assert_eq!(
            [0, 1, 2].map(|row| text.get(row)),
            [Some("b"), None, Some("é")]
        );
        assert_eq!(numbers.to_vec(), [3.0, 5.0, 7.0]);
    }

    #[test]
    fn damaged_indexes_and_labels_are_refused() {
        let damaged = |block: Block, at: usize, byte: u8| {
            let mut bytes = sent(&block);
            bytes[at] = byte;
            read(BlockHeader::of(&block), &bytes)
        };
        let (row_length, first_column, label_length, label) = (0, 12, 12, 20);
        for result in [
            damaged(sparse(), row_length, 9),
            damaged(sparse(), first_column, 2),
            damaged(sparse(), first_column + 4, 3),
            damaged(frame(), label_length, 2),
            damaged(frame(), label, 0xff),
        ] {
            assert!(matches!(result, Err(WireError::Malformed(_))), "{result:?}");
        }
        let huge = BlockHeader::Sparse {
            shape: Shape::new(usize::MAX, 1),
            nonzeros: usize::MAX,
        };
        assert!(matches!(read(huge, &[]), Err(WireError::Memory(_))));
    }
}
