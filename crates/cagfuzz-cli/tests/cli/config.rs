use std::fs;

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox};

const CONFIG: &str = r#"
model = "../lenet5"
data = "../sample-images-idx3-ubyte"
features = "../lenet5"
similarity = 0.5
generator = "transforms"
transforms = ["rotate=8", "blur"]
guide = ["margin", "nc:threshold=0.5,scale=raw"]
mean = [-0.01]
std = [1.0]
no_shrink = true
black-box = false
seeds = 30
queries = 5
seed = 3
"#;

#[test]
fn a_file_means_what_its_flags_do_and_the_command_line_wins() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("settings")).unwrap();
    // As Notepad saves it.
    fs::write(
        sandbox.path("settings/run.toml"),
        format!("\u{feff}{}", CONFIG.replace('\n', "\r\n")),
    )
    .unwrap();
    let flags = "--generator transforms --transforms rotate=8,blur --guide margin --guide nc:threshold=0.5,scale=raw --mean=-0.01 --std 1 --no-shrink";
    let typed = sandbox.json(&format!(
        "fuzz {SAMPLE} {QUICK_GATE} {flags} --seeds 30 --seed 4 --queries 90 --out typed"
    ));
    let read = sandbox.json("--seed 4 fuzz --config settings/run.toml --queries 90 --out read");
    assert_eq!((&read["digest"], &read["queries"]), (&typed["digest"], &90.into()));
}

#[test]
fn a_mistake_in_the_file_names_the_file_and_the_key() {
    let sandbox = Sandbox::new();
    for (text, cause) in [
        ("sedes = 3", "`sedes` is not a setting"),
        ("seeds = 0", "`0` is refused: give a whole number from 1"),
        ("no-shrink = 'yes'", "`yes` is refused: give true or false; correct --no-shrink"),
        ("[seeds]\nx = 1", "a text or a number is due here, or a list of those; correct --seeds"),
        ("seeds = ", "is not TOML"),
    ] {
        fs::write(sandbox.path("run.toml"), text).unwrap();
        sandbox.refuses("fuzz --config run.toml", &format!("run.toml: {cause}"));
    }
    sandbox.refuses("fuzz --config absent.toml", "absent.toml");
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("completions"), sandbox.run("completions bash").stdout).unwrap();
    for (words, expected) in [("stu", "study"), ("fuzz --fail", "--fail-above")] {
        let script = format!(
            "source ./completions; COMP_WORDS=(cagfuzz {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _cagfuzz cagfuzz \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; printf %s \"${{COMPREPLY[*]}}\""
        );
        let output = sandbox.program("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    }
}
