//! A typed function for each algorithm of the library. The defaults stay in the DML that defines
//! it.

use super::call::Call;
use super::results::{Clusters, Components, Prediction, Scaled, TrainTest};
use super::{Family, ModelTable};
use crate::coordinator::{Matrix, Ties};
use crate::dml::Error;

/// Whether a regression has an intercept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intercept {
    /// It has none.
    None = 0,
    /// It has one.
    Fitted = 1,
    /// It has one, and the penalty applies to the coefficients of standardised columns.
    Standardized = 2,
}

/// A row gives the function, its name and its matrices in DML, its builder, the type of its result
/// with the method of `Results` that takes it, and the builder's settings.
macro_rules! algorithms {
    ($(
        $(#[$doc:meta])*
        $function:ident = $name:literal($data:ident $data_name:literal $(, $matrix:ident $matrix_name:literal)*)
        $(verbose = $verbose:literal)?
        -> $builder:ident, $result:ty = $take:ident {
            $($(#[$setting_doc:meta])* $setting:ident $setting_name:literal: $type:ty,)*
        }
    )*) => {$(
        $(#[$doc])*
        pub fn $function<'a>($data: &Matrix $(, $matrix: &Matrix)*) -> $builder<'a> {
            let call = Call::new($name, $data_name, $data);
            $builder(call$(.with($matrix_name, $matrix))*$(.with("verbose", $verbose))?)
        }

        #[doc = concat!("The settings of [`", stringify!($function), "`], which is `", $name, "` in DML.")]
        #[must_use]
        pub struct $builder<'a>(Call<'a>);

        impl<'a> $builder<'a> {
            $(
                $(#[$setting_doc])*
                pub fn $setting(self, $setting: $type) -> Self {
                    Self(self.0.with($setting_name, $setting))
                }
            )*

            /// What to do with each warning, such as that a fit has not converged. By default it
            /// goes to `tracing`.
            pub fn on_warning(self, warn: impl FnMut(&str) + Send + 'a) -> Self {
                Self(self.0.on_warning(warn))
            }

            /// Runs it. Results with a row for each record stay at the sites.
            pub fn run(self) -> Result<$result, Error> {
                self.0.run()?.$take()
            }
        }
    )*};
}

algorithms! {
    /// The coefficients of a linear regression, by [`lm_ds`] or for wide data by [`lm_cg`].
    lm = "lm"(x "X", y "y") verbose = false
    -> Lm, Matrix = matrix {
        /// Whether the last coefficient is an intercept.
        intercept "icpt": Intercept,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
        /// The tolerance at which it stops.
        tolerance "tol": f64,
        /// The most iterations.
        max_iterations "maxi": u32,
    }

    /// [`lm`] by a direct solution.
    lm_ds = "lmDS"(x "X", y "y") verbose = false
    -> LmDs, Matrix = matrix {
        /// Whether the last coefficient is an intercept.
        intercept "icpt": Intercept,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
    }

    /// [`lm`] by conjugate gradients.
    lm_cg = "lmCG"(x "X", y "y") verbose = false
    -> LmCg, Matrix = matrix {
        /// Whether the last coefficient is an intercept.
        intercept "icpt": Intercept,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
        /// The tolerance at which it stops.
        tolerance "tol": f64,
        /// The most iterations.
        max_iterations "maxi": u32,
    }

    /// The fitted values of a linear regression.
    lm_predict = "lmPredict"(x "X", coefficients "B") verbose = false
    -> LmPredict, Matrix = matrix {}

    /// The coefficients of a generalised linear model. [`glm_table`] gives standard errors too.
    glm = "glm"(x "X", y "Y") verbose = false
    -> Glm, Matrix = matrix {
        /// 1 for a power of the mean as the variance, 2 for the binomial family.
        family "dfam": u32,
        /// The power of the mean that the variance follows: 0 is Gaussian, 1 Poisson and 2 Gamma.
        variance_power "vpow": f64,
        /// 0 for the family's usual link, 1 for a power, 2 logit, 3 probit, 4 cloglog and 5
        /// cauchit.
        link "link": u32,
        /// The power in a power link, where 0 is the logarithm.
        link_power "lpow": f64,
        /// Whether the last coefficient is an intercept.
        intercept "icpt": Intercept,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
        /// The tolerance at which it stops.
        tolerance "tol": f64,
        /// The most iterations.
        max_iterations "moi": u32,
        /// The label that stands for no in a binomial response.
        negative_label "yneg": f64,
    }

    /// The fitted means. A binomial model gives the probabilities of yes and of no.
    glm_predict = "glmPredict"(x "X", coefficients "B") verbose = false
    -> GlmPredict, Matrix = matrix {
        /// 1 for a power of the mean as the variance, 2 for the binomial family.
        family "dfam": u32,
        /// The power of the mean that the variance follows: 0 is Gaussian, 1 Poisson and 2 Gamma.
        variance_power "vpow": f64,
        /// 0 for the family's usual link, 1 for a power, 2 logit, 3 probit, 4 cloglog and 5
        /// cauchit.
        link "link": u32,
        /// The power in a power link, where 0 is the logarithm.
        link_power "lpow": f64,
    }

    /// A generalised linear model with R's table.
    glm_table = "glmTable"(x "X", y "y") verbose = false
    -> GlmTable, ModelTable = table {
        /// How the response is distributed.
        family "family": Family,
        /// The link under its name in R.
        link "link": &str,
        /// Whether the first term is an intercept.
        intercept "intercept": bool,
        /// A weight for each record.
        weights "weights": &Matrix,
        /// A known part of each record's linear predictor.
        offset "offset": &Matrix,
        /// A name for each column of `x`.
        names "names": &[String],
        /// The confidence level of the intervals.
        level "level": f64,
        /// The most iterations.
        max_iterations "maxi": u32,
    }

    /// Cox regression with a baseline hazard for each site. `event` is 0 for a censored record.
    cox_table = "coxTable"(x "X", time "time", event "event") verbose = false
    -> CoxTable, ModelTable = table {
        /// How events at the same time are treated.
        ties "ties": Ties,
        /// A name for each column of `x`.
        names "names": &[String],
        /// The confidence level of the intervals.
        level "level": f64,
        /// The most iterations.
        max_iterations "maxi": u32,
    }

    /// Logistic regression, with a column of coefficients for each class but the baseline.
    multi_log_reg = "multiLogReg"(x "X", y "Y") verbose = false
    -> MultiLogReg, Matrix = matrix {
        /// Whether the last coefficient is an intercept.
        intercept "icpt": Intercept,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
        /// The tolerance at which it stops.
        tolerance "tol": f64,
        /// The most iterations.
        max_iterations "maxi": u32,
    }

    /// Each record's probabilities and likeliest class.
    multi_log_reg_predict = "multiLogRegPredict"(x "X", coefficients "B") verbose = false
    -> MultiLogRegPredict, Prediction = prediction {}

    /// The weights of a linear support vector machine. The greater label in `y` is the positive
    /// class.
    l2svm = "l2svm"(x "X", y "Y") verbose = false
    -> L2Svm, Matrix = matrix {
        /// Whether the last weight is an intercept.
        intercept "intercept": bool,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
        /// The tolerance at which it stops.
        tolerance "epsilon": f64,
        /// The most iterations.
        max_iterations "maxIterations": u32,
    }

    /// The scores, and 1 for the positive class or 0 for the other.
    l2svm_predict = "l2svmPredict"(x "X", weights "W") verbose = false
    -> L2SvmPredict, Prediction = prediction {}

    /// A column of weights for each label from 1 up, against all the others.
    msvm = "msvm"(x "X", y "Y") verbose = false
    -> Msvm, Matrix = matrix {
        /// Whether the last weight is an intercept.
        intercept "intercept": bool,
        /// The weight of the ridge penalty.
        regularization "reg": f64,
        /// The tolerance at which it stops.
        tolerance "epsilon": f64,
        /// The most iterations.
        max_iterations "maxIterations": u32,
    }

    /// Each label's scores, and the label that scores highest.
    msvm_predict = "msvmPredict"(x "X", weights "W")
    -> MsvmPredict, Prediction = prediction {}

    /// Clusters the records by Lloyd's algorithm.
    kmeans = "kmeans"(x "X")
    -> Kmeans, Clusters = clusters {
        /// The number of clusters.
        k "k": u32,
        /// How many starts are tried.
        runs "runs": u32,
        /// The tolerance at which it stops.
        tolerance "eps": f64,
        /// The most iterations.
        max_iterations "max_iter": u32,
        /// Makes the result repeat.
        seed "seed": u32,
    }

    /// The number, from 1, of each record's nearest centre.
    kmeans_predict = "kmeansPredict"(x "X", centres "C")
    -> KmeansPredict, Matrix = matrix {}

    /// Principal component analysis.
    pca = "pca"(x "X")
    -> Pca, Components = components {
        /// The number of components.
        k "K": u32,
        /// Whether each column loses its mean.
        center "center": bool,
        /// Whether each column is divided by its spread.
        scale "scale": bool,
    }

    /// The scores of `x` on the components from [`pca`].
    pca_transform = "pcaTransform"(x "X", components "Clusters")
    -> PcaTransform, Matrix = matrix {
        /// The row that was subtracted.
        centering "Centering": &Matrix,
        /// The row that was divided by.
        scale_factor "ScaleFactor": &Matrix,
    }

    /// The records that `scores` stand for.
    pca_inverse = "pcaInverse"(scores "Y", components "Clusters")
    -> PcaInverse, Matrix = matrix {
        /// The row that was subtracted.
        centering "Centering": &Matrix,
        /// The row that was divided by.
        scale_factor "ScaleFactor": &Matrix,
    }

    /// Standardises each column.
    scale = "scale"(x "X")
    -> Scale, Scaled = scaled {
        /// Whether each column loses its mean.
        center "center": bool,
        /// Whether each column is divided by its spread.
        scale "scale": bool,
    }

    /// Standardises `x` as an earlier call of [`scale`] did.
    scale_apply = "scaleApply"(x "X", centering "Centering", scale_factor "ScaleFactor")
    -> ScaleApply, Matrix = matrix {}

    /// Pearson's correlation of each pair of columns.
    cor = "cor"(x "X")
    -> Cor, Matrix = matrix {}

    /// Splits the records into some to train on and some to test on.
    split = "split"(x "X", y "Y")
    -> Split, TrainTest = train_test {
        /// The share to train on.
        fraction "f": f64,
        /// Whether the first records are the ones to train on. `summaries` needs `false`.
        contiguous "cont": bool,
        /// Makes the result repeat.
        seed "seed": u32,
    }
}
