//! Doubles as Java writes them, since that is what SystemDS prints.

/// The shortest decimal digits that identify a finite number's magnitude.
pub struct Digits {
    digits: Vec<u8>,
    /// The power of ten of the first digit.
    exponent: i64,
}

impl Digits {
    pub fn of(x: f64) -> Self {
        let text = format!("{:e}", x.abs());
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        Self {
            digits: mantissa.bytes().filter(u8::is_ascii_digit).collect(),
            exponent: exponent.parse().unwrap_or(0),
        }
    }

    pub fn exponent(&self) -> i64 {
        self.exponent
    }

    /// The number of digits after the point when it is written in full.
    fn decimals(&self) -> usize {
        (self.digits.len() as i64 - 1 - self.exponent).max(0) as usize
    }

    /// Keeps this many significant digits and rounds halves up.
    pub fn rounded(mut self, keep: i64) -> Self {
        let Ok(keep) = usize::try_from(keep) else {
            return Self::of(0.0);
        };
        let up = self.digits.get(keep).is_some_and(|next| *next >= b'5');
        self.digits.truncate(keep);
        if up {
            while self.digits.pop_if(|last| *last == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => {
                    self = Self {
                        digits: vec![b'1'],
                        exponent: self.exponent + 1,
                    }
                }
            }
        }
        self
    }

    /// With a point before the last `decimals` digits, padded with zeros or cut short.
    pub fn fixed(&self, decimals: usize) -> String {
        let mut text = String::new();
        for power in (-(decimals as i64)..=self.exponent.max(0)).rev() {
            if power == -1 {
                text.push('.');
            }
            let digit = usize::try_from(self.exponent - power)
                .ok()
                .and_then(|at| self.digits.get(at));
            text.push(digit.map_or('0', |&digit| digit.into()));
        }
        text
    }

    /// The digits with the point after the first.
    pub fn mantissa(self) -> Self {
        Self {
            exponent: 0,
            ..self
        }
    }
}

fn signed(x: f64, magnitude: impl FnOnce(Digits) -> String) -> String {
    let sign = if x.is_sign_negative() { "-" } else { "" };
    match x {
        _ if x.is_nan() => "NaN".to_owned(),
        _ if x.is_infinite() => format!("{sign}Infinity"),
        _ => format!("{sign}{}", magnitude(Digits::of(x))),
    }
}

/// As `Double.toString` does.
pub fn double(x: f64) -> String {
    let in_full = |digits: Digits| digits.fixed(digits.decimals().max(1));
    signed(x, |digits| match digits.exponent {
        -3..7 => in_full(digits),
        exponent => format!("{}E{exponent}", in_full(digits.mantissa())),
    })
}

/// A cell of a printed matrix, as `DecimalFormat` writes it: the exact value rounded half to even.
pub fn cell(x: f64, decimals: usize) -> String {
    // Adding zero turns -0 into 0.
    signed(x + 0.0, |digits| {
        // Java takes a lone 5 just past the last place for an exact tie.
        let tie_to_zero =
            digits.digits == b"5" && digits.exponent < -3 && digits.decimals() == decimals + 1;
        if digits.decimals() <= decimals || tie_to_zero {
            digits.fixed(decimals)
        } else {
            format!("{:.decimals$}", x.abs())
        }
    })
}
