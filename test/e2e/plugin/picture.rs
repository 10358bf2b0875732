//! Records a run, and draws it for the README.

use sandbox::prelude::*;

use super::manual::Stage;

const SUBMIT: &str =
    "kubectl appwrapper wrap -f samples/plain/resumable.yaml --queue default-queue | kubectl apply -f -";
const WAIT: &str = "kubectl appwrapper wait train";
const LINE_HEIGHT: usize = 19;

#[test]
#[ignore = "rewrites site/src/run.svg"]
fn record_the_readmes_picture() {
    let Stage { s, admin, .. } = &Stage::enter();
    let submitted = admin.ok(SUBMIT);
    let mut waiting = admin.start(WAIT);
    waiting.wait_to_say(s, "Its pods are ready");
    admin.wait_to_say(s, "kubectl appwrapper logs train", "saved step 4");
    s.set_gpu_health(&admin.ok("kubectl get pods -o jsonpath='{.items[0].spec.nodeName}'"), "EVICT");
    assert_eq!(waiting.exit_code(s), 0);
    let transcript = format!("$ {}\n{submitted}$ {WAIT}\n{}", SUBMIT.replace(" | ", " |\n    "), waiting.output());
    std::fs::write(repository().join("site/src/run.svg"), drawn(&transcript)).unwrap();
}

fn drawn(transcript: &str) -> String {
    let height = (transcript.lines().count() + 1) * LINE_HEIGHT + 8;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='{height}' fill='#d0d7de' font-size='14' \
         font-family='ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace'>\n\
         <rect width='740' height='{height}' rx='8' fill='#161b22'/>\n"
    );
    for (row, line) in transcript.lines().enumerate() {
        let mut line = line.replace('&', "&amp;").replace('<', "&lt;");
        for (colour, phases) in
            [("#3fb950", &["Running", "Succeeded"][..]), ("#d29922", &["Suspended", "Resuming", "Resetting"])]
        {
            for phase in phases {
                line = line.replace(&format!("  {phase} "), &format!("  <tspan fill='{colour}'>{phase}</tspan> "));
            }
        }
        let style = if line.contains("kubectl ") { " fill='#79c0ff'" } else { "" };
        svg += &format!("<text x='16' y='{}' xml:space='preserve'{style}>{line}</text>\n", (row + 1) * LINE_HEIGHT + 8);
    }
    svg + "</svg>\n"
}
