fn main() -> std::process::ExitCode {
    shapewatch::cli::main()
}
