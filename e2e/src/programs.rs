//! Finds the binary under test and Kubernetes' programs.

use std::env;
use std::path::{Path, PathBuf};

pub fn repository() -> &'static Path {
    let e2e = Path::new(env!("CARGO_MANIFEST_DIR"));
    e2e.parent().expect("e2e is inside the repository")
}

pub(crate) fn kube_bin() -> PathBuf {
    repository().join(env::var_os("KUBE_BIN").unwrap_or_else(|| ".tools/bin".into()))
}

/// One of Kubernetes' programs, such as `kubectl`.
pub fn program(name: &str) -> PathBuf {
    existing(kube_bin().join(name), "run `make tools`, or set KUBE_BIN")
}

/// The `taint-evictor` under test.
pub fn binary() -> PathBuf {
    let path = env::var_os("TAINT_EVICTOR_BIN").map_or_else(
        || {
            let mut folder = env::current_exe().expect("find the running program");
            folder.pop();
            // Cargo keeps a test in `build/PACKAGE/HASH/out`, below the binaries.
            if folder.ends_with("out") {
                folder.push("../../../..");
            }
            folder.join("taint-evictor")
        },
        |path| repository().join(path),
    );
    existing(path, "run `make build`, or set TAINT_EVICTOR_BIN")
}

fn existing(path: PathBuf, fix: &str) -> PathBuf {
    assert!(path.is_file(), "{} is missing: {fix}", path.display());
    path
}
