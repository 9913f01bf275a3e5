//! A Slurm of one node, with its own key, ports and files, that lives for one test.

use std::fs::{self, File};
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::checkout::{Checkout, Result, output_of, run};

const START_UP: Duration = Duration::from_secs(60);

pub(crate) fn test(checkout: &Checkout) -> Result<()> {
    let cargo_test = || {
        let mut cargo = checkout.cargo("test");
        cargo.args(["--workspace", "--test", "cli"]).env("HF_HUB_OFFLINE", "1");
        cargo
    };
    run(cargo_test().arg("--no-run"))?;
    let cluster = Cluster::start()?;
    run(cargo_test()
        .args(["--", "--ignored", "on_a_real_slurm"])
        .env("SLURM_CONF", cluster.configuration()))
}

struct Cluster {
    daemons: Vec<Child>,
    folder: tempfile::TempDir,
}

impl Cluster {
    fn start() -> Result<Self> {
        let mut cluster = Self { daemons: Vec::new(), folder: tempfile::tempdir()? };
        let folder = cluster.folder.path().to_owned();
        // munged insists that everyone can reach its socket, and that no one can read its key.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
        let mut key = [0; 128];
        File::open("/dev/urandom")?.read_exact(&mut key)?;
        fs::write(folder.join("key"), key)?;
        fs::set_permissions(folder.join("key"), fs::Permissions::from_mode(0o600))?;
        fs::write(cluster.configuration(), configuration(&folder)?)?;

        let files = [
            ("key-file", "key"),
            ("socket", "munge"),
            ("pid-file", "munged.pid"),
            ("seed-file", "munged.seed"),
        ];
        let flags = files.map(|(flag, name)| format!("--{flag}={}", folder.join(name).display()));
        cluster.spawn("munged", flags.iter().map(String::as_str).chain(["--foreground"]))?;
        cluster.wait_until("munged", |_| folder.join("munge").exists())?;
        cluster.spawn("slurmctld", ["-D"])?;
        cluster.spawn("slurmd", ["-D", "-N", "node"])?;
        cluster.wait_until("slurmd", |cluster| {
            output_of(cluster.client("sinfo").args(["--noheader", "--format=%T"]))
                .is_some_and(|state| state == "idle")
        })?;
        Ok(cluster)
    }

    fn configuration(&self) -> PathBuf {
        self.folder.path().join("slurm.conf")
    }

    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("SLURM_CONF", self.configuration()).stdin(Stdio::null());
        command
    }

    fn spawn<'a>(&mut self, daemon: &str, flags: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let log = File::create(self.folder.path().join(format!("{daemon}.log")))?;
        // Debian keeps daemons off an ordinary user's PATH.
        let in_sbin = Path::new("/usr/sbin").join(daemon);
        let mut command =
            self.client(in_sbin.to_str().filter(|_| in_sbin.exists()).unwrap_or(daemon));
        let started = command.args(flags).stdout(log.try_clone()?).stderr(log).spawn();
        self.daemons.push(started.map_err(|cause| {
            format!("{daemon} could not be started ({cause}); install Debian's slurm-wlm and munge")
        })?);
        Ok(())
    }

    fn wait_until(&self, daemon: &str, is_ready: impl Fn(&Self) -> bool) -> Result<()> {
        let started = Instant::now();
        while !is_ready(self) {
            if started.elapsed() > START_UP {
                let log = |name: &str| {
                    fs::read_to_string(self.folder.path().join(format!("{name}.log")))
                        .unwrap_or_default()
                };
                return Err(format!(
                    "{daemon} did not come up:\n{}",
                    ["munged", "slurmctld", "slurmd"].map(log).concat()
                )
                .into());
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Jobs outlive their daemon, so they go first.
        if self.daemons.len() > 1
            && output_of(self.client("scancel").arg("--partition=test")).is_some()
        {
            let _ = self.wait_until("squeue", |cluster| {
                output_of(cluster.client("squeue").arg("--noheader"))
                    .is_none_or(|jobs| jobs.is_empty())
            });
        }
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

fn configuration(folder: &Path) -> Result<String> {
    let user =
        output_of(Command::new("id").arg("-un")).ok_or("`id` does not say who the user is")?;
    let host = output_of(Command::new("uname").arg("-n"))
        .ok_or("`uname` does not say what this host is")?;
    let host = host.split('.').next().unwrap_or_default();
    let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let (control_port, node_port) =
        (listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port());
    for name in ["state", "spool"] {
        fs::create_dir(folder.join(name))?;
    }
    let folder = folder.display();
    // A requeued job waits until its old credential has expired, which by default takes two minutes.
    Ok(format!(
        "ClusterName=cagfuzz
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={control_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=node Default=YES State=UP
"
    ))
}
