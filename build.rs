fn main() {
    // `sqlx::migrate!` embeds these, and cannot notice a new one by itself.
    println!("cargo::rerun-if-changed=migrations");
}
