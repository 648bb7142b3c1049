//! A folder of files that are one table, as Spark and Hive write it.

use std::fs::File;
use std::io;
use std::path::Path;

use super::columns::not_numbers;
use super::{
    Format, METADATA_SUFFIX, Opened, Problem, ReadError, ReadOptions, Table, Trust, normalize,
};
use crate::cpu::{Threads, run_whole};
use crate::matrix::{Axis, Block, Column, ColumnKind, Columns, Dense, Pool, Rect, Shape, Text};
use crate::ops::{Cancel, ComputeError, Op};

/// Hive's name for the folder of the records that lack the key.
const NO_KEY: &str = "__HIVE_DEFAULT_PARTITION__";

/// Opens files by their paths.
pub(crate) trait Files: Send + Sync {
    fn open(&self, path: &str) -> io::Result<File>;

    /// Whether the file is as it was when it was listed.
    fn is_unchanged(&self, path: &str) -> bool;
}

/// One file, or the files of a folder in the order of their rows.
pub(crate) struct Parts {
    pub name: String,
    pub paths: Vec<String>,
    pub files: Box<dyn Files>,
}

/// The paths of the parts in `folder`, if all its data files have one format. `list` gives the
/// names in a folder, each with whether it is a folder itself.
pub(crate) fn find_parts(
    folder: &str,
    list: impl Fn(&str) -> io::Result<Vec<(String, bool)>>,
) -> Option<Vec<String>> {
    let (mut folders, mut paths) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        for (name, is_folder) in list(&folder).ok()? {
            match is_folder {
                _ if name.starts_with(['.', '_']) && !name.contains('=')
                    || name.ends_with(METADATA_SUFFIX) => {}
                true if name.contains('=') => folders.push(format!("{folder}/{name}")),
                true => return None,
                false => paths.push(format!("{folder}/{name}")),
            }
        }
    }
    // Numbers in names count by their value, so that `part.10` follows `part.9`.
    paths.sort_by_cached_key(|path| {
        let runs = path
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        Vec::from_iter(runs.map(|run| {
            (
                if run[0].is_ascii_digit() {
                    run.len()
                } else {
                    0
                },
                run.to_vec(),
            )
        }))
    });
    let format = |path: &String| Format::of_path(path.strip_suffix(".gz").unwrap_or(path));
    let first = format(paths.first()?);
    paths
        .iter()
        .all(|path| format(path) == first)
        .then_some(paths)
}

impl Parts {
    /// The parts in a folder of this machine's.
    pub(super) fn local(folder: &Path) -> Result<Self, ReadError> {
        struct Local;
        impl Files for Local {
            fn open(&self, path: &str) -> io::Result<File> {
                File::open(path)
            }

            fn is_unchanged(&self, _: &str) -> bool {
                true
            }
        }
        let list = |folder: &str| {
            let entry = |entry: std::fs::DirEntry| {
                (
                    entry.file_name().to_string_lossy().into_owned(),
                    entry.path().is_dir(),
                )
            };
            std::fs::read_dir(folder)?
                .map(|found| found.map(entry))
                .collect()
        };
        let name = folder.components().as_path().display().to_string();
        let no_table = || {
            ReadError::from(Problem::Unsupported(
                "a folder whose files are not the parts of one table",
            ))
            .in_file(&name)
        };
        Ok(Self {
            paths: find_parts(&name, list).ok_or_else(no_table)?,
            name,
            files: Box::new(Local),
        })
    }

    /// A part and the description of the whole, unless the part is an empty file in a folder.
    pub(super) fn open(&self, path: &str) -> Result<Option<Opened<'static>>, ReadError> {
        let (file, is_part) = (self.files.open(path)?, path != self.name);
        let metadata = match self.files.open(&format!("{}{METADATA_SUFFIX}", self.name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        Ok((!is_part || file.metadata()?.len() > 0).then(|| Opened {
            name: path.to_owned(),
            file,
            metadata,
            checksums: None,
            is_part,
        }))
    }

    /// The name and value of each folder such as `year=2020` on the way to a part.
    pub(super) fn keys(&self, path: &str) -> Vec<(String, Option<String>)> {
        let inside = path[self.name.len()..]
            .rsplit_once('/')
            .unwrap_or_default()
            .0;
        let plain =
            |text| normalize(&percent_encoding::percent_decode_str(text).decode_utf8_lossy());
        let pairs = inside
            .split('/')
            .filter_map(|folder| folder.split_once('='));
        pairs
            .map(|(name, value)| (plain(name), (value != NO_KEY).then(|| plain(value))))
            .collect()
    }

    /// The whole table, in memory.
    pub fn read(
        &self,
        options: &ReadOptions,
        trust: Trust,
        pool: &Pool,
    ) -> Result<Table, ReadError> {
        let (mut layout, mut tables) = (Layout::new(self, options), Vec::new());
        for path in &self.paths {
            let mut read = || {
                let Some(opened) = self.open(path)? else {
                    return Ok(());
                };
                let table = opened.read(options, trust, pool)?;
                let part =
                    layout.add(self.keys(path), table.names.as_deref(), table.block.shape())?;
                layout.add_kinds(&part, &table.block, |_| true)?;
                tables.push((part, table.block));
                Ok(())
            };
            read().map_err(|error: ReadError| error.in_file(path))?;
        }
        let stack = || {
            let (shape, names) = layout.finish(options)?;
            let all = Vec::from_iter(0..shape.cols);
            let blocks = tables
                .into_iter()
                .map(|(part, block)| layout.arrange(&part, block, &all, pool));
            let (blocks, cancel) = (blocks.collect::<Result<_, _>>()?, Cancel::default());
            let stacked = Threads::new(None).run(0, pool, &cancel, |context| {
                run_whole(&Op::Bind(Axis::Rows), blocks, shape, context)
            });
            match stacked {
                Ok(block) => Ok(Table { block, names }),
                Err(ComputeError::Memory(cause)) => Err(cause.into()),
                Err(_) => Err(Problem::Damaged("its parts cannot be stacked").into()),
            }
        };
        stack().map_err(|error: ReadError| error.in_file(&self.name))
    }
}

/// The columns that all parts have, which line up as they do across sites. The keys come last.
#[derive(Debug)]
pub(super) struct Layout {
    names: Option<Vec<String>>,
    cols: Option<usize>,
    rows: usize,
    is_frame: bool,
    /// Whether the files say which columns are numbers, so that text beside numbers means
    /// identifiers too long for float64.
    is_typed: bool,
    keys: Vec<(String, ColumnKind)>,
    kinds: Vec<ColumnKind>,
}

/// How one part fits the [`Layout`].
#[derive(Debug)]
pub(super) struct Part {
    /// Its own position for each column but the keys.
    pub order: Vec<usize>,
    keys: Vec<Option<String>>,
}

impl Layout {
    pub fn new(parts: &Parts, options: &ReadOptions) -> Self {
        let keys = Vec::from_iter(parts.paths.iter().map(|path| parts.keys(path)));
        let key = |(at, (name, _)): (usize, &(String, _))| {
            let mut values = keys.iter().filter_map(|keys| keys.get(at)?.1.as_deref());
            let is_number = |value: &str| {
                value
                    .parse()
                    .is_ok_and(|number| Text::label(number) == value)
            };
            let kind = match values.clone().all(is_number) {
                true => ColumnKind::Numbers,
                false if values.all(|value| crate::matrix::date::days(value).is_some()) => {
                    ColumnKind::Dates
                }
                false => ColumnKind::Text,
            };
            (name.clone(), kind)
        };
        Self {
            names: None,
            cols: None,
            rows: 0,
            is_frame: options.frame,
            is_typed: Format::of_path(&parts.paths[0]) == Some(Format::Parquet)
                || parts.paths[0] == parts.name,
            keys: keys[0].iter().enumerate().map(key).collect(),
            kinds: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        keys: Vec<(String, Option<String>)>,
        names: Option<&[String]>,
        shape: Shape,
    ) -> Result<Part, ReadError> {
        let has_same_keys = keys
            .iter()
            .map(|(name, _)| name)
            .eq(self.keys.iter().map(|(name, _)| name));
        if *self.cols.get_or_insert(shape.cols) != shape.cols || !has_same_keys {
            return Err(Problem::OtherColumns.into());
        }
        self.kinds.resize(shape.cols, ColumnKind::Empty);
        self.rows += shape.rows;
        let mut order = Vec::from_iter(0..shape.cols);
        if let Some(own) = names {
            let known = self.names.get_or_insert_with(|| own.to_vec());
            if known != own {
                let mut free = Vec::from_iter(own.iter().map(|name| Some(name.to_lowercase())));
                for (place, name) in order.iter_mut().zip(known) {
                    let found = free
                        .iter()
                        .position(|own| *own == Some(name.to_lowercase()));
                    *place = found
                        .ok_or_else(|| ReadError::from(Problem::OtherColumns).in_column(&*name))?;
                    free[*place] = None;
                }
            }
        }
        Ok(Part {
            order,
            keys: keys.into_iter().map(|(_, value)| value).collect(),
        })
    }

    /// Takes in the kinds of some rows of a `part`, in those of its columns that `are_read`.
    pub fn add_kinds(
        &mut self,
        part: &Part,
        rows: &Block,
        are_read: impl Fn(usize) -> bool,
    ) -> Result<(), ReadError> {
        let Block::Frame(frame) = rows else {
            return Ok(());
        };
        for (col, &own) in part
            .order
            .iter()
            .enumerate()
            .filter(|&(_, &own)| are_read(own))
        {
            self.kinds[col] = match (self.kinds[col], frame.columns()[own].kind()) {
                (kind, ColumnKind::Empty) | (ColumnKind::Empty, kind) => kind,
                (known, found) if known == found => known,
                _ if self.is_typed => ColumnKind::Text,
                _ => {
                    let name = self.names.as_ref().map_or_else(
                        || super::Schema::default_name(col),
                        |names| names[col].clone(),
                    );
                    return Err(ReadError::from(Problem::OtherKind).in_column(name));
                }
            };
        }
        Ok(())
    }

    /// Says that a column whose cells were not looked at may hold anything.
    pub fn leave_open(&mut self, col: usize) {
        self.kinds[col] = ColumnKind::Text;
    }

    /// The size and the names of the whole.
    pub fn finish(&self, options: &ReadOptions) -> Result<(Shape, Option<Vec<String>>), ReadError> {
        let cols = self.cols.ok_or(Problem::Empty)?;
        if let Some(stated) = options.rows.filter(|&stated| stated != self.rows) {
            return Err(Problem::OtherSize {
                what: "rows",
                stated,
                found: self.rows,
            }
            .into());
        }
        let numbered = || {
            (!self.keys.is_empty()).then(|| (0..cols).map(super::Schema::default_name).collect())
        };
        let mut names = self.names.clone().or_else(numbered);
        names
            .iter_mut()
            .for_each(|names| names.extend(self.keys.iter().map(|(name, _)| name.clone())));
        Ok((Shape::new(self.rows, cols + self.keys.len()), names))
    }

    /// What each column holds, if the table is a frame.
    pub fn kinds(&self) -> Option<impl Iterator<Item = ColumnKind>> {
        self.is_frame.then(|| {
            self.kinds
                .iter()
                .copied()
                .chain(self.keys.iter().map(|&(_, kind)| kind))
        })
    }

    /// The whole's `cols` for some `rows` of a `part`.
    pub fn arrange(
        &self,
        part: &Part,
        rows: Block,
        cols: &[usize],
        pool: &Pool,
    ) -> Result<Block, ReadError> {
        let (height, width) = (rows.shape().rows, part.order.len());
        let is_in_place = cols.iter().all(|&col| part.order.get(col) == Some(&col));
        match (&rows, cols) {
            (Block::Sparse(_), _) if is_in_place && cols.len() == width => return Ok(rows),
            (Block::Dense(cells), &[first, ..]) if is_in_place => {
                return Ok(cells
                    .slice(Rect::new(0..height, first..first + cols.len()))
                    .into());
            }
            _ => {}
        }
        let own = rows.to_columns(pool)?;
        let column = |&col: &usize| {
            let (column, kind) = match col.checked_sub(width) {
                None => (own.columns()[part.order[col]].clone(), self.kinds[col]),
                Some(key) => {
                    let cells = std::iter::repeat_n(part.keys[key].as_deref(), height);
                    (
                        Column::Text(Text::from_cells(cells, pool)?),
                        self.keys[key].1,
                    )
                }
            };
            Ok::<_, ReadError>(
                match (
                    &column,
                    self.is_frame && matches!(kind, ColumnKind::Text | ColumnKind::Dates),
                ) {
                    (Column::Numbers(_), true) => Column::Text(Text::from_cells(
                        (0..height).map(|row| column.label(row)),
                        pool,
                    )?),
                    (Column::Text(_), false) => {
                        Column::Numbers(column.to_numbers(pool).map_err(not_numbers)?)
                    }
                    _ => column,
                },
            )
        };
        let frame = Columns::new(height, cols.iter().map(column).collect::<Result<_, _>>()?)?;
        Ok(match self.is_frame {
            true => frame.into(),
            false => Dense::into(frame.to_dense(pool).map_err(not_numbers)?),
        })
    }
}
