//! The rewritten assembly, in bundles.

use std::collections::HashMap;

pub(super) struct Output {
    pub text: String,
    section: String,
    labels: usize,
    /// For each section that has one, the number of a label at the start of a bundle.
    anchors: HashMap<String, usize>,
}

impl Output {
    pub fn new() -> Self {
        Self {
            text: ".bundle_align_mode 5\n".into(),
            section: ".text".into(),
            labels: 0,
            anchors: HashMap::new(),
        }
    }

    pub fn enter(&mut self, section: &str) {
        section.clone_into(&mut self.section);
    }

    pub fn line(&mut self, text: &str) {
        self.text.extend([text, "\n"]);
    }

    pub fn align(&mut self) {
        self.line(".p2align 5");
        if !self.anchors.contains_key(&self.section) {
            self.line(&format!(".Lbundle{}:", self.anchors.len()));
            self.anchors.insert(self.section.clone(), self.anchors.len());
        }
    }

    pub fn together(&mut self, text: &str) {
        self.line(&format!(".bundle_lock; {text}; .bundle_unlock"));
    }

    /// Pads before a call of this length, so that it returns to the start of a bundle.
    pub fn call(&mut self, bytes: usize, text: &str) {
        if !self.anchors.contains_key(&self.section) {
            self.align();
        }
        let anchor = self.anchors[&self.section];
        self.line(&format!(
            ".p2align 5,,{}\n.nops (-(. - .Lbundle{anchor}) - {bytes}) & 31",
            bytes - 1
        ));
        self.line(text);
    }

    /// A name that no other label has.
    pub fn new_label(&mut self) -> String {
        self.labels += 1;
        format!(".Lnext{}", self.labels)
    }
}
