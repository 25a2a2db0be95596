fn main() {
    println!("cargo::rerun-if-changed=devices");
    println!("cargo::rerun-if-changed=validation");
}
