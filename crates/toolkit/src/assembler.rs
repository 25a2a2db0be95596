//! What turns PTX into machine code: ptxas, or the compiler inside the driver.

use crate::{Tool, ToolError};
use picojoule_types::Arch;
use std::sync::Arc;

/// Newer than any assembler, so that each refuses it and names its own.
const FUTURE_MODULE: &str = ".version 99.0\n.target sm_75\n";

/// Gives the cubin for some PTX, or fails with [`ToolError::Failed`] and the compiler's log.
pub type Compile = dyn Fn(&str) -> Result<Vec<u8>, ToolError> + Send + Sync;

/// One of NVIDIA's two builds of the same compiler.
#[derive(Clone)]
pub enum Assembler {
    /// The toolkit's program.
    Ptxas(Tool),
    /// The driver's, which compiles only for the card that it has open.
    Driver {
        /// Changes whenever its output may.
        version: String,
        /// Calls it.
        compile: Arc<Compile>,
    },
}

impl Assembler {
    /// What [`Self::name`] calls the driver's compiler.
    pub const DRIVER: &str = "driver";

    /// `ptxas` or `driver`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ptxas(ptxas) => ptxas.name,
            Self::Driver { .. } => Self::DRIVER,
        }
    }

    /// Such as `13.0.88`.
    pub fn version(&self) -> &str {
        match self {
            Self::Ptxas(Tool { version, .. }) | Self::Driver { version, .. } => version,
        }
    }

    pub(crate) fn assemble(&self, ptx: &str, arch: Arch) -> Result<Vec<u8>, ToolError> {
        match self {
            Self::Ptxas(ptxas) => ptxas.assemble(ptx, arch),
            Self::Driver { compile, .. } => compile(ptx),
        }
    }

    /// The newest PTX version that it reads. Asking it needs no list of releases.
    pub(crate) fn ptx_version(&self) -> Result<String, ToolError> {
        let log = match self.assemble(FUTURE_MODULE, Arch::new(75)) {
            Err(ToolError::Failed { log, .. }) => log,
            Err(error) => return Err(error),
            Ok(_) => "it does not say which PTX version it reads".into(),
        };
        let quoted = log.split_once("current version is '").and_then(|(_, rest)| rest.split_once('\''));
        match quoted {
            Some((version, _)) => Ok(version.to_owned()),
            None => Err(ToolError::Failed { tool: self.name(), log }),
        }
    }
}
