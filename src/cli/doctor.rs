use super::Verdict;
use super::terminal::print;
use crate::admin::doctor::{Diagnosis, doctor};
use crate::{Config, Result};

pub async fn run(config: &Config) -> Result<Verdict> {
    let Diagnosis { problems, hints } = doctor(config).await?;
    print(problems.iter().map(|problem| format!("problem: {problem}")))?;
    print(hints.iter().map(|hint| format!("hint: {hint}")))?;
    if !problems.is_empty() {
        return Ok(Verdict::FoundSomething);
    }
    print(["No problems found."]).map(|()| Verdict::Fine)
}
