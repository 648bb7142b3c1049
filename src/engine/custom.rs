//! Operations that a host adds to its worker.

use std::fmt;
use std::sync::Arc;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use crate::matrix::{Block, Dense, Pool, Shape};
use crate::ops::{ComputeError, Signature};

type Function = dyn Fn(&[ArrayView2<f64>], ArrayViewMut2<f64>) -> Result<(), String> + Send + Sync;

/// A named operation that analysts can call on a host's worker.
#[derive(Clone)]
pub struct CustomOp {
    signature: Signature,
    function: Arc<Function>,
    wgsl: Option<Arc<str>>,
}

impl CustomOp {
    /// An operation that `function` computes on the CPU, from the inputs into a result that starts
    /// as zeros. Its error goes to the analyst, so it must not quote a cell.
    pub fn new(
        signature: Signature,
        function: impl Fn(&[ArrayView2<f64>], ArrayViewMut2<f64>) -> Result<(), String>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            signature,
            function: Arc::new(function),
            wgsl: None,
        }
    }

    /// Adds a WGSL form, which runs instead where the work is placed on the GPU. `docs/gpu.md`
    /// gives its interface.
    pub fn with_wgsl(self, source: impl Into<Arc<str>>) -> Self {
        Self {
            wgsl: Some(source.into()),
            ..self
        }
    }

    /// Its name, shape rule and release class.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Its WGSL form, if it has one.
    pub fn wgsl(&self) -> Option<&str> {
        self.wgsl.as_deref()
    }

    pub(super) fn run_on_cpu(
        &self,
        inputs: &[Block],
        shape: Shape,
        pool: &Pool,
    ) -> Result<Block, ComputeError> {
        let inputs = inputs
            .iter()
            .map(|input| input.to_dense(pool))
            .collect::<Result<Vec<_>, _>>()?;
        let views = inputs.iter().map(Dense::view).map(|x| {
            let layout = (x.shape().rows, x.shape().cols)
                .strides((x.stride(), usize::from(x.shape().cells() > 0)));
            ArrayView2::from_shape(layout, x.with_gaps()).expect("a view covers its cells")
        });
        let mut cells = pool.filled(shape.cells(), 0.0)?;
        let out = ArrayViewMut2::from_shape((shape.rows, shape.cols), &mut cells)
            .expect("the cells fill the shape");
        (self.function)(&views.collect::<Vec<_>>(), out).map_err(|cause| ComputeError::Custom {
            name: self.signature.name.clone(),
            problem: format!("failed: {cause}"),
        })?;
        Ok(Dense::new(shape, cells).into())
    }
}

impl fmt::Debug for CustomOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.signature.fmt(f)
    }
}
