//! What a site has told of the distribution of one column.

/// A distribution function, taken to be straight between the points that are known.
pub struct Curve {
    /// In ascending order: an edge, and the values at or below it.
    points: Vec<(f64, f64)>,
    mean: f64,
    /// The sum of the squared deviations from the mean.
    squares: f64,
}

impl Curve {
    pub fn new(count: f64, mean: f64, squares: f64) -> Self {
        Self {
            points: vec![(f64::NEG_INFINITY, 0.0), (f64::INFINITY, count)],
            mean,
            squares,
        }
    }

    /// Adds the counts at `edges`, of which those that the site withheld are NaN.
    pub fn learn(&mut self, edges: &[f64], counts: &[f64]) {
        self.points.extend(
            edges
                .iter()
                .copied()
                .zip(counts.iter().copied())
                .filter(|(_, count)| !count.is_nan()),
        );
        self.points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    }

    /// The least and the most values that can be at or below `x`, and between them the count on a
    /// straight line.
    pub fn at(&self, x: f64) -> [f64; 3] {
        let next = self
            .points
            .partition_point(|&(edge, _)| edge < x)
            .clamp(1, self.points.len() - 1);
        let ((left, least), (right, most)) = (self.points[next - 1], self.points[next]);
        match x {
            _ if x >= right => [most; 3],
            _ if x <= left || left.is_infinite() => [least, least, most],
            _ => [
                least,
                least + (most - least) * (x - left) / (right - left),
                most,
            ],
        }
    }

    /// The first edge with a value at or below it, and the last with one above it. Without such an
    /// edge, an end is infinite.
    pub fn known_span(&self) -> (f64, f64) {
        let count = self.points[self.points.len() - 1].1;
        let first = self
            .points
            .iter()
            .find(|point| point.1 > 0.0)
            .map_or(f64::INFINITY, |point| point.0);
        (
            first,
            self.points
                .iter()
                .rfind(|point| point.1 < count)
                .map_or(f64::NEG_INFINITY, |point| point.0),
        )
    }

    /// Gives the two outer bins an end. No site tells its extremes, so they get the widths at which
    /// the curve has the site's mean and variance.
    pub fn close_tails(&mut self) {
        let (mean, last) = (self.mean, self.points.len() - 1);
        if last == 1 {
            let reach = (3.0 * self.squares / self.points[1].1.max(1.0)).sqrt();
            (self.points[0].0, self.points[1].0) = (mean - reach, mean + reach);
            return;
        }
        let (first_edge, last_edge) = (self.points[1].0, self.points[last - 1].0);
        let counts = [
            self.points[1].1,
            self.points[last].1 - self.points[last - 1].1,
        ];
        (self.points[0].0, self.points[last].0) = (first_edge, last_edge);
        let [excess, _] = self.deviations();
        // `pull` is what the lower tail takes from the sum of deviations, and the upper one must
        // bring that to 0.
        let width = |pull: f64, count: f64| if count > 0.0 { 2.0 * pull / count } else { 0.0 };
        let mut low = excess.max(0.0);
        let mut high = low + (self.squares * counts[0]).sqrt();
        for _ in 0..50 {
            let pull = low.midpoint(high);
            self.points[0].0 = first_edge - width(pull, counts[0]);
            self.points[last].0 = last_edge + width(pull - excess, counts[1]);
            *(if self.deviations()[1] < self.squares {
                &mut low
            } else {
                &mut high
            }) = pull;
        }
    }

    /// The sums of the curve's deviations from the site's mean, and of their squares.
    fn deviations(&self) -> [f64; 2] {
        self.points
            .windows(2)
            .fold([0.0; 2], |[sum, squares], bin| {
                let (a, b, count) = (
                    bin[0].0 - self.mean,
                    bin[1].0 - self.mean,
                    bin[1].1 - bin[0].1,
                );
                [
                    sum + count * (a + b) / 2.0,
                    squares + count * (a * a + a * b + b * b) / 3.0,
                ]
            })
    }
}
