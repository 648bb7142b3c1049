//! Writes the code that `map_reduce.wgsl` inserts: a named variable for each cell that a thread
//! holds.

use super::layout::LaneLayout;
use crate::gpu::expression::{Form, Formula, Leaf, Place, Value};
use crate::ops::{Over, Reduction};

/// What a kernel does with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    Store(Place),
    Fold(Place, Reduction, Over),
    Outer {
        narrow: Place,
        wide: Place,
        narrow_is_left: bool,
    },
    Gram([Place; 2]),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Body {
    pub layout: LaneLayout,
    pub values: Vec<Value>,
    pub sinks: Vec<Sink>,
}

impl Body {
    /// The text for each `#insert`.
    pub fn wgsl(&self) -> Vec<(&'static str, String)> {
        let (Self { layout, values, .. }, [before, fetch, take, each, after]) =
            (self, Default::default());
        let mut writer = Writer {
            layout: *layout,
            values,
            before,
            fetch,
            take,
            each,
            after,
            temporaries: 0,
        };
        (0..values.len()).for_each(|place| writer.compute(place));
        for (index, &sink) in self.sinks.iter().enumerate() {
            match sink {
                Sink::Store(place) => writer.store(place, index),
                Sink::Fold(place, reduction, over) => writer.fold(place, reduction, over, index),
                Sink::Outer {
                    narrow,
                    wide,
                    narrow_is_left,
                } => writer.outer(narrow, wide, narrow_is_left, index),
                Sink::Gram(operands) => writer.stage(operands),
            }
        }
        let Writer {
            before,
            fetch,
            take,
            each,
            after,
            ..
        } = writer;
        vec![
            ("BEFORE", before),
            ("FETCH", fetch),
            ("TAKE", take),
            ("EACH", each),
            ("AFTER", after),
        ]
    }
}

/// A thread's cell of a value is named by its row `i` and column `j` among those that the thread
/// holds.
struct Writer<'a> {
    layout: LaneLayout,
    values: &'a [Value],
    before: String,
    fetch: String,
    take: String,
    each: String,
    after: String,
    temporaries: usize,
}

fn pairs(rows: usize, cols: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |i| (0..cols).map(move |j| (i, j)))
}

/// The shader's variable for row `i` of a form. With `has_` in front, it says whether that row
/// exists.
fn row(form: Form, i: usize) -> String {
    if matches!(form, Form::Wide | Form::Broadcast) {
        format!("row_{i}")
    } else {
        format!("own_row_{i}")
    }
}

/// The same for column `j`.
fn col(form: Form, j: usize) -> String {
    match form {
        Form::Wide => format!("col_{j}"),
        Form::Narrow => format!("narrow_col_{j}"),
        Form::Column | Form::Broadcast => "strip".to_owned(),
    }
}

impl Writer<'_> {
    /// The rows and columns of a value that a thread holds.
    fn held(&self, place: Place) -> (usize, usize) {
        let layout = self.layout;
        match self.values[place].form {
            Form::Wide => (layout.rows, layout.cells),
            Form::Broadcast => (layout.rows, 1),
            Form::Narrow => (layout.rows / layout.run(), layout.narrow_cells()),
            Form::Column => (layout.rows / layout.run(), 1),
        }
    }

    /// How many neighbouring lanes hold different cells of a value. The others hold copies.
    fn period(&self, place: Place) -> usize {
        match self.values[place].form {
            Form::Wide => self.layout.lanes,
            Form::Narrow => self.layout.run() * self.layout.narrow_lanes(),
            Form::Column => self.layout.run(),
            Form::Broadcast => 1,
        }
    }

    fn name(&self, place: Place, i: usize, j: usize) -> String {
        format!(
            "v{place}_{}_{}",
            if self.values[place].varies { i } else { 0 },
            j.min(self.held(place).1 - 1)
        )
    }

    /// A cell, or the identity of the reduction `how` where it lies past the last column.
    fn masked(&self, how: u32, place: Place, i: usize, j: usize) -> String {
        format!(
            "select(identity({how}u), {}, has_{})",
            self.name(place, i, j),
            col(self.values[place].form, j)
        )
    }

    fn temporary(&mut self, formula: String) -> String {
        self.temporaries += 1;
        self.each += &format!("let t{} = {formula};\n", self.temporaries);
        format!("t{}", self.temporaries)
    }

    fn compute(&mut self, place: Place) {
        let (
            Value {
                formula, varies, ..
            },
            (rows, cols),
        ) = (&self.values[place], self.held(place));
        let cells = pairs(if *varies { rows } else { 1 }, cols);
        let formulas: Vec<String> = match *formula {
            Formula::Load(leaf) => cells.map(|(i, j)| self.load(place, leaf, i, j)).collect(),
            Formula::Number(leaf) => vec![format!("p.leaf{leaf}")],
            Formula::Map(function, ref operands) => {
                let names = |i, j| {
                    operands
                        .iter()
                        .map(|&operand| self.name(operand, i, j))
                        .collect::<Vec<_>>()
                };
                cells.map(|(i, j)| function.wgsl(&names(i, j))).collect()
            }
            Formula::Across(reduction, operand) => self.across(reduction as u32, operand),
            Formula::Times(operand, leaf) => {
                let by_column = self.times(place, operand, leaf);
                cells
                    .map(|(i, j)| format!("keep({})", by_column[j * rows + i]))
                    .collect()
            }
            Formula::Broadcast(operand) => (0..self.held(operand).0)
                .flat_map(|i| self.gather(self.name(operand, i, 0), self.period(operand)))
                .collect(),
        };
        let is_prefetched =
            self.layout.prefetches && *varies && matches!(formula, Formula::Load(_));
        for (index, formula) in formulas.into_iter().enumerate() {
            let name = self.name(place, index / cols, index % cols);
            if is_prefetched {
                self.before += &format!("var next_{name}: real;\n");
                self.fetch += &format!("next_{name} = {formula};\n");
                self.take += &format!("let {name} = next_{name};\n");
            } else {
                *(if *varies {
                    &mut self.each
                } else {
                    &mut self.before
                }) += &format!("let {name} = {formula};\n");
            }
        }
    }

    fn load(&self, place: Place, leaf: Leaf, i: usize, j: usize) -> String {
        let Value { form, varies, .. } = self.values[place];
        let col = if matches!(form, Form::Wide | Form::Narrow) {
            col(form, j)
        } else {
            "0u".to_owned()
        };
        format!(
            "leaf{leaf}({}, {col})",
            if varies {
                row(form, i)
            } else {
                "0u".to_owned()
            }
        )
    }

    /// Folds each of `values` across the lanes at these `distances`. Neighbours in the list share
    /// each exchange, so n values take about n exchanges, and the result for value
    /// `n * lanes + lane` ends in that lane's place `n`.
    fn fold_lanes(
        &mut self,
        how: u32,
        mut values: Vec<String>,
        distances: impl Iterator<Item = usize>,
    ) -> Vec<String> {
        for distance in distances {
            let fold = |pair: &[String]| match pair {
                [low, high] => self.temporary(format!(
                    "fold_pair({how}u, {low}, {high}, thread, {distance}u)"
                )),
                _ => self.temporary(format!(
                    "fold_step({how}u, {}, thread, {distance}u)",
                    pair[0]
                )),
            };
            values = values.chunks(2).map(fold).collect();
        }
        values
    }

    fn across(&mut self, how: u32, operand: Place) -> Vec<String> {
        let (rows, cols) = self.held(operand);
        let own_part = |i| {
            let merged = (0..cols)
                .map(|j| self.masked(how, operand, i, j))
                .reduce(|a, b| format!("merge({how}u, {a}, {b})"));
            self.temporary(merged.unwrap_or_default())
        };
        let parts: Vec<String> = (0..rows).map(own_part).collect();
        let (run, period) = (self.layout.run(), self.period(operand));
        let folded = match self.values[operand].form {
            Form::Wide => self.fold_lanes(how, parts, powers_of_two(1, period)),
            _ => parts
                .into_iter()
                .flat_map(|part| self.fold_lanes(how, vec![part], powers_of_two(run, period)))
                .collect(),
        };
        folded
            .iter()
            .map(|value| format!("keep({value})"))
            .collect()
    }

    /// The thread's cells of `operand` times the matrix `leaf`, column by column.
    fn times(&mut self, place: Place, operand: Place, leaf: Leaf) -> Vec<String> {
        let LaneLayout {
            rows,
            cells,
            narrow_width,
            lanes,
            ..
        } = self.layout;
        for (k, j) in pairs(narrow_width, cells) {
            self.before += &format!(
                "let w{place}_{k}_{j} = select(ZERO, leaf{leaf}(col_{j}, {k}u), has_col_{j});\n"
            );
        }
        let own: Vec<_> = pairs(rows, cells)
            .map(|(i, j)| self.temporary(self.masked(0, operand, i, j)))
            .collect();
        let dot = |(k, i): (usize, usize)| {
            let add = |sum, j| format!("fma({}, w{place}_{k}_{j}, {sum})", own[i * cells + j]);
            self.temporary((1..cells).fold(format!("{} * w{place}_{k}_0", own[i * cells]), add))
        };
        let dots = pairs(narrow_width, rows).map(dot).collect();
        self.fold_lanes(Reduction::Sum as u32, dots, powers_of_two(1, lanes))
    }

    /// What each of `period` neighbouring lanes holds as `value`.
    fn gather(&mut self, value: String, period: usize) -> Vec<String> {
        if period == 1 {
            return vec![value];
        }
        self.each += &format!("offer({value}, thread, {period}u);\n");
        (0..period)
            .map(|lane| self.temporary(format!("from_lane({value}, thread, {period}u, {lane}u)")))
            .collect()
    }

    /// Whether this thread is the one that writes column `j` of a value, among those that hold it.
    fn owns(&self, place: Place, j: usize) -> String {
        match self.values[place].form {
            Form::Wide => format!("has_col_{j}"),
            Form::Narrow => format!("has_narrow_col_{j} & (lane < {}u)", self.period(place)),
            Form::Column | Form::Broadcast => format!("(lane < {}u)", self.period(place)),
        }
    }

    /// A step with all its rows stores without a test for each, which a compiler might move the
    /// loads behind.
    fn store(&mut self, place: Place, index: usize) {
        let (form, (rows, cols)) = (self.values[place].form, self.held(place));
        let stores = |tests_rows: bool| -> String {
            let store = |(i, j)| {
                let (row, owns, value) =
                    (row(form, i), self.owns(place, j), self.name(place, i, j));
                let exists = if tests_rows {
                    format!("has_{row} & ")
                } else {
                    String::new()
                };
                format!(
                    "if {exists}{owns} {{ set_out{index}({row}, {}, {value}); }}\n",
                    col(form, j)
                )
            };
            pairs(rows, cols).map(store).collect()
        };
        self.each += &format!(
            "if has_all_rows {{\n{}}} else {{\n{}}}\n",
            stores(false),
            stores(true)
        );
    }

    fn fold(&mut self, place: Place, reduction: Reduction, over: Over, index: usize) {
        let (form, (rows, cols), how) =
            (self.values[place].form, self.held(place), reduction as u32);
        let mixes_columns = over == Over::All && form != Form::Column;
        let total = |j| format!("total{index}_{}", if mixes_columns { 0 } else { j });
        for (i, j) in pairs(rows, cols) {
            let (total, row) = (total(j), row(form, i));
            let value = if mixes_columns {
                self.masked(how, place, i, j)
            } else {
                self.name(place, i, j)
            };
            self.each += &format!(
                "{total} = select({total}, merge({how}u, {total}, {value}), has_{row});\n"
            );
        }
        let run = if form == Form::Wide {
            1
        } else {
            self.layout.run()
        };
        let lanes = if mixes_columns {
            self.period(place)
        } else {
            run
        };
        for j in 0..if mixes_columns { 1 } else { cols } {
            let (owns, col) = match mixes_columns {
                true => ("(lane == 0u)".to_owned(), "strip".to_owned()),
                false => (
                    format!("{} & (lane % {run}u == 0u)", self.owns(place, j)),
                    col(form, j),
                ),
            };
            self.close(
                reduction,
                &total(j),
                lanes,
                &owns,
                &format!("p.at{index} + {col}"),
            );
        }
    }

    /// Declares a running `total`. At the end it is folded across `lanes` and the lane groups, and
    /// written to `col`.
    fn close(&mut self, reduction: Reduction, total: &str, lanes: usize, owns: &str, col: &str) {
        let how = reduction as u32;
        self.before += &format!("var {total} = identity({how}u);\n");
        for distance in powers_of_two(1, lanes) {
            self.after += &format!("{total} = fold_step({how}u, {total}, thread, {distance}u);\n");
        }
        self.after += &format!("{total} = fold_groups({how}u, {total}, thread);\n");
        self.after +=
            &format!("if (group == 0u) & {owns} {{ set_partial{how}(part, {col}, {total}); }}\n");
    }

    fn outer(&mut self, narrow: Place, wide: Place, narrow_is_left: bool, index: usize) {
        let (
            LaneLayout {
                rows,
                cells,
                narrow_width,
                ..
            },
            run,
        ) = (self.layout, self.layout.run());
        // Past the last row both factors are 0, so that no infinity meets a 0.
        let own = |(i, j)| {
            self.temporary(format!(
                "select(ZERO, {}, has_row_{i})",
                self.name(wide, i, j)
            ))
        };
        let own: Vec<String> = pairs(rows, cells).map(own).collect();
        for (i, n) in pairs(rows / run, self.layout.narrow_cells()) {
            let factor = self.temporary(format!(
                "select(ZERO, {}, has_own_row_{i})",
                self.name(narrow, i, n)
            ));
            for (lane, factor) in self
                .gather(factor, self.period(narrow))
                .into_iter()
                .enumerate()
            {
                let (r, k) = (
                    i * run + lane % run,
                    n * self.layout.narrow_lanes() + lane / run,
                );
                for j in (0..cells).filter(|_| k < narrow_width) {
                    let total = format!("total{index}_{k}_{j}");
                    self.each += &format!(
                        "{total} = fma({factor}, {}, {total});\n",
                        own[r * cells + j]
                    );
                }
            }
        }
        for (k, j) in pairs(narrow_width, cells) {
            let at = if narrow_is_left {
                format!("{k}u * p.cols + col_{j}")
            } else {
                format!("col_{j} * NARROW_WIDTH + {k}u")
            };
            let (total, owns) = (format!("total{index}_{k}_{j}"), format!("has_col_{j}"));
            self.close(
                Reduction::Sum,
                &total,
                1,
                &owns,
                &format!("p.at{index} + {at}"),
            );
        }
    }

    /// Hands the operands of a Gram matrix to `common/gram.wgsl`.
    fn stage(&mut self, [left, right]: [Place; 2]) {
        for (operand, &place) in [left, right][..1 + usize::from(left != right)]
            .iter()
            .enumerate()
        {
            for (i, j) in pairs(self.layout.rows, self.layout.cells) {
                let value = format!("select(ZERO, {}, has_row_{i})", self.name(place, i, j));
                let at = format!("half + staged_at({operand}u, row_in_step(group, {i}u), col_{j})");
                self.each += &format!("if has_col_{j} {{ stage[{at}] = {value}; }}\n");
            }
        }
    }
}

/// From `first` up to but not including `end`.
fn powers_of_two(first: usize, end: usize) -> impl Iterator<Item = usize> {
    (first.ilog2()..end.ilog2()).map(|exponent| 1 << exponent)
}
