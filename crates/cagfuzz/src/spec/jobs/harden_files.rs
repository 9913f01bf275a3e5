//! The files that `harden` writes. Its verdict lists those that it describes, and only they are ever replaced.

use std::fs;
use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Claim, Error, Fingerprint, Inputs, Result, advice, entries, remove_file, write_bytes,
};
use cagfuzz_torch::Network;

use crate::harden::Arm;

/// Every verdict has this title, which no user's text can pass for, since that is escaped.
const TITLE: &str = "<title>CAGFuzz: hardening</title>";
/// Starts a comment at the end of a verdict, for each file that was written.
const RECEIPT: &str = "<!-- wrote ";

pub(super) struct Files {
    pub(super) model: Claim,
    state_dict: Option<Claim>,
    pub(super) page: Option<Claim>,
    checkpoints: Vec<(Arm, Claim)>,
    /// Where the results wait for their verdict.
    staging: tempfile::TempDir,
    receipts: Vec<String>,
}

impl Files {
    pub(super) fn claim(
        mut inputs: Inputs,
        out: &Path,
        state_dict: Option<&Path>,
        arms: &[Arm],
    ) -> Result<Self> {
        let page = read_verdict(out).unwrap_or_default();
        let receipts =
            Vec::from_iter(page.lines().filter(|line| line.starts_with(RECEIPT)).map(String::from));
        let is_listed = |path: &Path| receipt(path, path).is_ok_and(|own| receipts.contains(&own));
        let model = inputs.claim(out, is_listed)?;
        let state_dict = state_dict.map(|path| inputs.claim(path, is_listed)).transpose()?;
        // Weights from the last hardening would lie beside a verdict that is not theirs.
        let folder = out.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        let is_named = |path: &Path| {
            [Some(&model), state_dict.as_ref()]
                .into_iter()
                .flatten()
                .any(|own| own.path().file_name() == path.file_name())
        };
        let was_written = |path: &&PathBuf| {
            receipts.iter().any(|own| own.starts_with(&receipt_start(path))) && is_listed(path)
        };
        if let Some(stale) =
            entries(folder)?.iter().filter(|path| !is_named(path)).find(was_written)
        {
            return Err(Error::file(stale, "belongs to the model that would be replaced")
                .advise(advice!("move it away, or give it as {}", state_dict)));
        }
        let page = model
            .beside("html")
            .map(|path| inputs.claim(&path, |_| has_verdict(out)))
            .transpose()?;
        let mut checkpoints = Vec::new();
        for &arm in arms {
            let ending = format!("{}.checkpoint", arm.name().replace(' ', "-"));
            checkpoints
                .extend(claim_checkpoint(&mut inputs, &model, &ending)?.map(|own| (arm, own)));
        }
        let staging =
            tempfile::tempdir().map_err(|cause| Error::file(std::env::temp_dir(), cause))?;
        Ok(Self { model, state_dict, page, checkpoints, staging, receipts })
    }

    pub(super) fn checkpoint(&self, arm: Arm) -> Option<&Path> {
        self.checkpoints.iter().find(|(own, _)| *own == arm).map(|(_, claim)| claim.path())
    }

    /// Saves the model out of the user's way, and returns where.
    pub(super) fn stage(&self, hardened: &Network) -> Result<PathBuf> {
        let [model, state_dict] = self.staged();
        hardened.save(&model)?;
        self.state_dict.iter().try_for_each(|_| hardened.save_state_dict(&state_dict))?;
        Ok(model)
    }

    /// Puts what was staged in place, with its verdict. Stopped halfway, it leaves a page with no verdict.
    pub(super) fn publish(&mut self, verdict: &str) -> Result<()> {
        let staged = self.staged();
        let mut files =
            Vec::from_iter([&mut self.model].into_iter().chain(&mut self.state_dict).zip(&staged));
        for (claim, staged) in &files {
            self.receipts.push(receipt(claim.path(), staged)?);
        }
        self.receipts.sort();
        self.receipts.dedup();
        let mut write_page = |html: &str| {
            let page = format!("{html}\n{}\n", self.receipts.join("\n"));
            self.page.iter_mut().try_for_each(|claim| claim.write(|path| write_bytes(path, &page)))
        };
        write_page(&format!(
            "<!doctype html>{TITLE}<p>There is no verdict: the hardening was stopped. Run it again.</p>"
        ))?;
        for (claim, staged) in &mut files {
            let bytes = fs::read(&staged).map_err(|cause| Error::file(&staged, cause))?;
            claim.write(|path| write_bytes(path, bytes))?;
        }
        write_page(verdict)?;
        self.checkpoints.iter().map(|(_, claim)| claim.path()).try_for_each(remove_file)
    }

    fn staged(&self) -> [PathBuf; 2] {
        ["model", "state-dict"].map(|name| self.staging.path().join(name))
    }
}

/// Stands for a file of `path`'s name with the contents of `file`.
fn receipt(path: &Path, file: &Path) -> Result<String> {
    Ok(format!("{}{} -->", receipt_start(path), Fingerprint::of_file(file)?))
}

fn receipt_start(path: &Path) -> String {
    format!(
        "{RECEIPT}{:.16} ",
        Fingerprint::of(path.file_name().unwrap_or_default().as_encoded_bytes())
    )
}

fn read_verdict(model: &Path) -> Option<String> {
    let mut page = model.as_os_str().to_owned();
    page.push(".html");
    Some(Path::new(&page))
        .filter(|page| page.is_file())
        .and_then(|page| fs::read_to_string(page).ok())
        .filter(|page| page.contains(TITLE))
}

/// Whether a hardening's verdict lies beside `model`.
pub(super) fn has_verdict(model: &Path) -> bool {
    read_verdict(model).is_some()
}

/// The checkpoint beside `out`. The training itself refuses one that is not its own, and says why.
pub(super) fn claim_checkpoint(
    inputs: &mut Inputs,
    out: &Claim,
    ending: &str,
) -> Result<Option<Claim>> {
    out.beside(ending).map(|path| inputs.claim(&path, |_| true)).transpose()
}
