//! Scripts match on these codes, so they must not change.

use picojoule_microbench::{BuildError, Catalogue};
use picojoule_ptx::{Problem, RunError};
use picojoule_toolkit::ToolError;
use picojoule_types::Diagnostic;

fn code_for_recipes(text: &str) -> Option<String> {
    let error = Catalogue::new(&[("mine.toml".into(), text.into())]).err()?;
    Some(error.code().to_owned())
}

#[test]
fn a_faulty_recipe_file_has_a_code_for_its_fault() {
    assert_eq!(code_for_recipes("[[recipe").unwrap(), "recipe-syntax");
    assert_eq!(code_for_recipes("[[recipe]]\nlike = 'no-such-shape'").unwrap(), "recipe-invalid");
}

#[test]
fn a_wrapped_error_keeps_its_code() {
    assert_eq!(BuildError::from(ToolError::NotFound("ptxas")).code(), "tool-not-found");
    assert_eq!(RunError { line: 1, problem: Problem::Endless }.code(), "kernel-endless");
}
