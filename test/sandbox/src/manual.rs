//! The commands that a page of the manual gives.

/// Each `sh` block, in order.
pub fn blocks(page: &str) -> Vec<String> {
    let page = std::fs::read_to_string(crate::repository().join(page)).expect("the page exists");
    page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).map(str::to_owned).collect()
}
