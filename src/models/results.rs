//! The results of the algorithms that give several matrices.

use super::call::Results;
use crate::coordinator::Matrix;
use crate::dml::Result;

/// The fields are in the order in which the DML function gives them.
macro_rules! results {
    ($($(#[$doc:meta])* $name:ident = $take:ident { $($(#[$field_doc:meta])* $field:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: Matrix,)*
        }

        impl Results {
            pub fn $take(&mut self) -> Result<$name> {
                Ok($name { $($field: self.matrix()?,)* })
            }
        }
    )*};
}

results! {
    /// What a classifier makes of some records.
    Prediction = prediction {
        /// A row of probabilities or scores for each record.
        scores,
        /// Each record's class.
        labels,
    }

    /// What [`kmeans`](super::kmeans) finds.
    Clusters = clusters {
        /// A row for each cluster.
        centres,
        /// Each record's cluster, from 1.
        labels,
    }

    /// What [`pca`](super::pca) finds.
    Components = components {
        /// The records in terms of the components.
        scores,
        /// A column for each component.
        components,
        /// The row that was subtracted, or an empty matrix.
        centering,
        /// The row that was divided by, or an empty matrix.
        scale_factor,
    }

    /// What [`scale`](super::scale) gives.
    Scaled = scaled {
        /// The standardised records.
        scaled,
        /// The row that was subtracted, or an empty matrix.
        centering,
        /// The row that was divided by, or an empty matrix.
        scale_factor,
    }

    /// What [`split`](super::split) gives.
    TrainTest = train_test {
        /// The records to train on.
        x_train,
        /// The records to test on.
        x_test,
        /// The responses to train on.
        y_train,
        /// The responses to test on.
        y_test,
    }
}
