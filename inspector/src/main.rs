fn main() -> std::process::ExitCode {
    omplens_inspector::main()
}
