//! Has the binary rebuilt when a file of the dashboard, which it carries, comes or goes.

fn main() {
    println!("cargo::rerun-if-changed=../dashboards/page");
}
