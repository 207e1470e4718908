//! A user's folder with one source file, which `omplens fix` may edit.

use super::*;
use std::fs;

pub struct Project {
    pub folder: TempDir,
    pub file: PathBuf,
    llvm: u32,
}

impl Project {
    pub fn new(llvm: u32, name: &str, code: impl AsRef<[u8]>) -> Self {
        let folder = scratch();
        let file = folder.path().join(name);
        fs::write(&file, code).unwrap();
        Self { folder, file, llvm }
    }

    /// A generated C program, on the LLVM version that its seed chooses.
    pub fn generated(seed: u64, functions: &str, calls: &str) -> Self {
        let llvm = [22, 19, 16][seed as usize % 3];
        Self::new(
            llvm,
            "random.c",
            format!("{functions}int main(void) {{\n{calls}}}\n"),
        )
    }

    pub fn code(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.file).unwrap()).into()
    }

    pub fn build(&self) -> Program {
        let path = self.folder.path().join("program");
        let done = compiler(self.llvm, &self.file)
            .args(["-g", "-O0", "-o"])
            .arg(&path)
            .finish();
        assert_eq!(done.status, 0, "{}\n{}", done.stderr, self.code());
        Program::new(path).on(self.llvm)
    }

    pub fn check(&self) -> Run {
        self.build().run(&["--sanitize"])
    }

    pub fn omplens(&self, arguments: &[&str], run: &Run) -> Done {
        let mut command = omplens();
        command.args(arguments).arg(run.folder.path());
        command.current_dir(&self.folder).finish()
    }

    /// What it prints with one memory.
    pub fn right_answer(&self) -> String {
        self.build()
            .with_offloading_disabled()
            .bare()
            .succeeded()
            .stdout
    }

    pub fn fix(&self, run: &Run) -> Done {
        self.edit(&["fix", "--write"], run)
    }

    pub fn fix_waste(&self, run: &Run) -> Done {
        self.edit(&["fix", "--write", "--waste"], run)
    }

    fn edit(&self, arguments: &[&str], run: &Run) -> Done {
        let done = self.omplens(arguments, run);
        assert!(done.status < 2, "{}", done.stderr);
        done
    }
}

impl Run {
    /// In both directions, with pointers and descriptors.
    pub fn bytes_moved(&self) -> u64 {
        let both = |it: &Value| number(&it["bytes_to_device"]) + number(&it["bytes_from_device"]);
        let report = self.report();
        let transfers = list(&report["transfers"]).iter();
        transfers.map(|it| both(it) + both(&it["pointers"])).sum()
    }
}
