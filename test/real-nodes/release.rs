//! A release's files, used outside the checkout. A process can have only one cluster of real nodes.

use std::fs;

use sandbox::json::from_yaml;
use sandbox::manual::blocks;
use sandbox::operator::Installer;
use sandbox::prelude::*;
use sandbox::release::Release;
use sandbox::stories::training;
use sandbox::tools::cargo::{self, Architecture};
use sandbox::{real_nodes, tools};

#[test]
#[ignore = "needs root"]
fn a_release_runs_the_example_of_the_readme() {
    real_nodes::check_rights().unwrap();
    let (home, architecture) = (tempfile::tempdir().unwrap(), Architecture::own().unwrap());
    let (folder, name) = (home.path().join("dist"), architecture.name());
    let release = Release {
        repository: "registry.example.com/appwrapper-operator".into(),
        url: "https://example.com/v2".into(),
        architectures: vec![architecture],
        folder: folder.clone(),
    };
    release.build(&cargo::profile()).unwrap();

    let krew = from_yaml(&fs::read_to_string(folder.join("appwrapper.yaml")).unwrap()).unwrap().remove(0);
    let platform = &krew["spec"]["platforms"][0];
    let archive = text(&platform["uri"]).strip_prefix("https://example.com/v2/").unwrap();
    let sums = fs::read_to_string(folder.join("SHA256SUMS")).unwrap();
    assert!(sums.contains(&format!("{}  {archive}\n", text(&platform["sha256"]))), "{sums}");
    assert_eq!(sums.lines().count(), 5);

    let image = folder.join(format!("appwrapper-operator-linux-{name}.tar"));
    let options = Options::real_nodes(image, Installer::Release(folder.clone())).kueue(KueueOptions::external());
    let cluster = Cluster::start(options).unwrap();
    training::set_the_stage(&cluster).unwrap();

    let example = blocks("README.md").into_iter().find(|block| block.starts_with("kubectl appwrapper wrap")).unwrap();
    let script = format!(
        "sha256sum --check SHA256SUMS; tar -xf {archive}; cp -a {samples} .
         helm template appwrapper appwrapper-*.tgz --namespace appwrapper-system >rendered
         grep image: rendered | sort -u; {example}",
        samples = repository().join("samples").display(),
    );
    let path =
        format!("{}:{}:/usr/bin:/bin", folder.display(), tools::program("helm").unwrap().with_file_name("").display());
    let mut bash = cluster.command("/bin/bash");
    bash.env("HOME", home.path()).env("PATH", path).current_dir(&folder);
    let said = tools::output(bash.args(["-e", "-o", "pipefail", "-c", &script])).unwrap();
    assert!(said.contains("registry.example.com/appwrapper-operator:") && said.contains("Succeeded hello"), "{said}");
}
