//! Modules, functions and statements. It needs to know no opcode, and one bad statement costs one statement.

use super::lexer::{Kind, Lexer, Token};
use super::{Diagnostic, Function, Guard, Instruction, Label, Module, Operand};

const SPACES: [&str; 7] = [".reg", ".param", ".shared", ".global", ".const", ".local", ".tex"];
const LINKAGES: [&str; 4] = [".visible", ".extern", ".weak", ".common"];
/// Compilers nest braces three or four deep.
pub const DEEPEST_SCOPE: usize = 256;
/// A text with more is no PTX.
const MOST_DIAGNOSTICS: usize = 1000;

pub(super) type Parsed<T> = Result<T, Diagnostic>;

/// Parses a module. What cannot be read is listed in [`Module::diagnostics`].
pub fn parse(source: &str) -> Module {
    let mut parser = Parser::new(source);
    let mut module = Module::default();
    while parser.token.kind != Kind::End {
        let start = parser.token;
        if let Err(diagnostic) = parser.module_item(&mut module) {
            parser.recover(diagnostic, start);
            parser.accept("}");
        }
    }
    Module { diagnostics: parser.diagnostics, is_abandoned: parser.is_abandoned, ..module }
}

/// Parses bare instructions, as they stand inside a kernel.
pub fn parse_instructions(source: &str) -> Result<Vec<Instruction>, Diagnostic> {
    let mut parser = Parser::new(source);
    let mut instructions = Vec::new();
    while parser.token.kind != Kind::End {
        if parser.is_at_label() {
            parser.advance();
            parser.advance();
        } else {
            instructions.push(parser.instruction()?);
        }
    }
    Ok(instructions)
}

pub(super) struct Parser<'a> {
    pub lexer: Lexer<'a>,
    pub token: Token<'a>,
    previous: Token<'a>,
    diagnostics: Vec<Diagnostic>,
    is_abandoned: bool,
    pub scope: u32,
    source: Option<(u32, u32)>,
    /// The braces that the current statement has opened and not closed.
    open_braces: usize,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str) -> Self {
        let mut lexer = Lexer::new(source);
        let token = lexer.next_token();
        Self {
            token,
            previous: token,
            lexer,
            diagnostics: Vec::new(),
            is_abandoned: false,
            scope: 0,
            source: None,
            open_braces: 0,
        }
    }

    /// Moves on by one token, and returns the text of the one that it passed.
    pub fn advance(&mut self) -> &'a str {
        self.previous = std::mem::replace(&mut self.token, self.lexer.next_token());
        match self.previous.text {
            "{" => self.open_braces += 1,
            "}" => self.open_braces = self.open_braces.saturating_sub(1),
            _ => {}
        }
        self.previous.text
    }

    /// The token after the current one.
    pub fn peek(&self) -> Token<'a> {
        self.lexer.clone().next_token()
    }

    /// Passes the current token if it is `text`, and says whether it was.
    pub fn accept(&mut self, text: &str) -> bool {
        let found = self.token.text == text;
        if found {
            self.advance();
        }
        found
    }

    fn is_at_label(&self) -> bool {
        self.token.kind == Kind::Word && !self.token.text.contains('.') && self.peek().text == ":"
    }

    fn starts_a_line(&self) -> bool {
        self.token.position.line > self.previous.position.line
    }

    /// A complaint that the current token is not what is `wanted`.
    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let found = match self.token.kind {
            Kind::End => "the end of the text".to_owned(),
            _ => format!("`{}`", self.token.text.chars().take(40).flat_map(char::escape_debug).collect::<String>()),
        };
        Diagnostic { position: self.token.position, message: format!("expected {wanted}, found {found}") }
    }

    /// Passes the current token, which must be `text`.
    pub fn require(&mut self, text: &str) -> Parsed<()> {
        if self.accept(text) {
            return Ok(());
        }
        let mut diagnostic = self.unexpected(&format!("`{text}`"));
        if self.starts_a_line() {
            // What is missing belongs at the end of the line before.
            diagnostic.position = self.previous.position;
            diagnostic.position.column = diagnostic.position.column.saturating_add(self.previous.text.len() as u32);
        }
        Err(diagnostic)
    }

    /// Passes the current token, which must be of this kind. `wanted` describes it for the complaint.
    pub fn take(&mut self, kind: Kind, wanted: &str) -> Parsed<&'a str> {
        if self.token.kind == kind { Ok(self.advance()) } else { Err(self.unexpected(wanted)) }
    }

    /// Passes a word, and returns it.
    pub fn name(&mut self) -> Parsed<String> {
        self.take(Kind::Word, "a name").map(str::to_owned)
    }

    /// One or more items, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::with_capacity(4);
        items.push(item(self)?);
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Skips from an opening bracket past the one that closes it.
    pub fn skip_brackets(&mut self, open: &str, close: &str) -> Parsed<()> {
        self.require(open)?;
        let mut depth = 1_usize;
        while depth > 0 {
            if self.token.kind == Kind::End {
                return Err(self.unexpected(&format!("`{close}`")));
            }
            let text = self.advance();
            depth = depth + usize::from(text == open) - usize::from(text == close);
        }
        Ok(())
    }

    fn skip_past_semicolon(&mut self) {
        while self.token.kind != Kind::End && self.advance() != ";" {}
    }

    fn skip_line(&mut self) {
        self.advance();
        while self.token.kind != Kind::End && !self.starts_a_line() {
            self.advance();
        }
    }

    fn abandon(&mut self, why: String) {
        self.diagnostics.push(Diagnostic { position: self.token.position, message: why });
        self.is_abandoned = true;
        self.lexer = Lexer::new("");
        self.advance();
    }

    /// Resumes after the statement's `;`, before the `}` of its scope, or at a line that starts another statement.
    fn recover(&mut self, diagnostic: Diagnostic, start: Token) {
        if self.is_abandoned {
            return;
        }
        self.diagnostics.push(diagnostic);
        if self.diagnostics.len() == MOST_DIAGNOSTICS {
            return self.abandon(format!("more than {MOST_DIAGNOSTICS} statements cannot be read"));
        }
        while self.token.kind != Kind::End && !(self.open_braces == 0 && self.token.text == "}") {
            let could_start =
                matches!(self.token.kind, Kind::Word | Kind::Directive) || matches!(self.token.text, "@" | "{" | "}");
            let is_continued =
                matches!(self.previous.text, "," | "(" | "{" | "[" | "=") || self.token.position == start.position;
            if (could_start && self.starts_a_line() && !is_continued) || self.advance() == ";" {
                return;
            }
        }
    }

    fn module_item(&mut self, module: &mut Module) -> Parsed<()> {
        self.scope = 0;
        self.open_braces = 0;
        while LINKAGES.contains(&self.token.text) {
            self.advance();
        }
        let line = self.token.position.line;
        let is_header = matches!(self.token.text, ".version" | ".target" | ".address_size");
        if self.accept(".version") {
            module.version = Some(self.take(Kind::Number, "a version")?.to_owned());
            module.header_lines[0] = line;
        } else if self.accept(".target") {
            module.targets = self.list(Self::name)?;
            module.header_lines[1] = line;
        } else if self.accept(".address_size") {
            module.address_size = u32::try_from(self.integer()?).ok();
            module.header_lines[2] = line;
        } else if self.accept(".alias") {
            if let [alias, function, ..] = &self.list(Self::name)?[..] {
                module.aliases.insert(alias.clone(), function.clone());
            }
            self.require(";")?;
        } else if self.accept(".section") {
            while matches!(self.token.kind, Kind::Directive | Kind::Word | Kind::Text) {
                self.advance();
            }
            self.skip_brackets("{", "}")?;
        } else if !self.remark(module)? {
            match self.token.text {
                ".entry" | ".func" => self.function(module)?,
                text if SPACES.contains(&text) => module.variables.extend(self.declaration()?),
                _ => return Err(self.unexpected("a directive")),
            }
        }
        if is_header {
            module.after_header = self.token.position;
        }
        Ok(())
    }

    /// Reads a statement that may stand anywhere and executes nothing, if one is next.
    fn remark(&mut self, module: &mut Module) -> Parsed<bool> {
        match self.token.text {
            ".loc" => {
                self.advance();
                self.source = Some((self.integer()? as u32, self.integer()? as u32));
                while !self.starts_a_line() && (self.token.kind == Kind::Number || self.token.text == ",") {
                    // `, function_name label+4` and `, inlined_at 1 2 3`
                    let names_a_function = self.advance() == "," && self.name()? == "function_name";
                    if names_a_function && self.operand(0).is_err() {
                        self.take(Kind::Directive, "a label")?;
                    }
                }
            }
            ".file" => {
                self.advance();
                let number = self.integer()? as u32;
                let mut name = String::new();
                while self.token.kind != Kind::End && !self.starts_a_line() {
                    // clang writes the folder and the file apart.
                    if let Some(text) = self.advance().strip_prefix('"') {
                        name = text.trim_end_matches('"').replace("\\\\", "\\");
                    }
                }
                module.files.insert(number, name);
            }
            ".pragma" => self.skip_past_semicolon(),
            ";" => drop(self.advance()),
            // `@@DWARF` in old modules, and the line markers that the C preprocessor leaves.
            "@" if self.peek().text == "@" => self.skip_line(),
            "#" if self.peek().kind == Kind::Number || self.peek().text == "line" => self.skip_line(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn signature(&mut self, function: &mut Function) -> Parsed<()> {
        if self.accept(".attribute") {
            self.skip_brackets("(", ")")?;
        }
        function.results = self.parameters()?;
        function.name = self.name()?;
        function.parameters = self.parameters()?;
        while self.token.kind == Kind::Directive && !matches!(self.token.text, ".entry" | ".func" | ".visible") {
            let directive = self.advance();
            if directive == ".pragma" {
                self.skip_past_semicolon();
            } else if self.token.kind == Kind::Number {
                let sizes = self.list(Self::integer)?;
                let sizes: [u64; 3] = std::array::from_fn(|axis| sizes.get(axis).map_or(1, |&size| size as u64));
                if matches!(directive, ".maxntid" | ".reqntid") {
                    function.max_threads = Some(sizes.into_iter().fold(1, u64::saturating_mul));
                }
                if directive == ".reqnctapercluster" {
                    function.required_cluster = Some(sizes);
                }
                if directive == ".reqntid" {
                    function.required_block.get_or_insert(sizes);
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, module: &mut Module) -> Parsed<()> {
        let position = self.token.position;
        let is_kernel = self.advance() == ".entry";
        let mut function = Function { position, is_kernel, ..Function::default() };
        self.source = None;
        if let Err(diagnostic) = self.signature(&mut function) {
            self.diagnostics.push(diagnostic);
            while self.token.kind != Kind::End && !matches!(self.token.text, "{" | ";") {
                self.advance();
            }
        }
        // A prototype. Old compilers leave out its semicolon.
        if self.accept(";") || (!function.is_kernel && self.token.kind == Kind::Directive) {
            return Ok(());
        }
        function.braces[0] = self.token.position;
        self.require("{")?;
        let outcome = self.body(&mut function, module);
        if !function.name.is_empty() {
            module.functions.push(function);
        }
        outcome
    }

    fn body(&mut self, function: &mut Function, module: &mut Module) -> Parsed<()> {
        let mut scopes = vec![0];
        while let Some(&scope) = scopes.last() {
            self.scope = scope;
            self.open_braces = 0;
            let start = self.token;
            if start.kind == Kind::End || matches!(start.text, ".entry" | ".func" | ".visible") {
                if !self.is_abandoned {
                    self.diagnostics.push(self.unexpected(&format!("the `}}` that ends `{}`", function.name)));
                }
                break;
            } else if start.text == "{" && scopes.len() == DEEPEST_SCOPE {
                self.abandon(format!("braces are nested more than {DEEPEST_SCOPE} deep"));
            } else if self.accept("{") {
                function.scope_parents.push(scope);
                scopes.push(function.scope_parents.len() as u32);
            } else if self.accept("}") {
                function.braces[1] = start.position;
                scopes.pop();
            } else if let Err(diagnostic) = self.statement(function, module) {
                self.recover(diagnostic, start);
            }
        }
        Ok(())
    }

    fn statement(&mut self, function: &mut Function, module: &mut Module) -> Parsed<()> {
        if self.token.kind != Kind::Word && self.remark(module)? {
            return Ok(());
        }
        match self.token.text {
            ".callprototype" | ".calltargets" => self.skip_past_semicolon(),
            ".branchtargets" => {
                self.advance();
                let targets = self.list(Self::branch_targets)?.concat();
                let label = function.labels.last_mut().ok_or_else(|| self.unexpected("a label before the list"))?;
                label.targets = targets;
                self.require(";")?;
            }
            ".extern" => drop(self.advance()),
            text if self.token.kind == Kind::Directive && SPACES.contains(&text) => {
                function.variables.extend(self.declaration()?)
            }
            _ if self.is_at_label() => {
                let at = function.instructions.len();
                function.labels.push(Label { name: self.name()?, scope: self.scope, at, targets: Vec::new() });
                self.advance();
            }
            _ => function.instructions.push(self.instruction()?),
        }
        Ok(())
    }

    /// `N<3>` stands for `N0, N1, N2`.
    fn branch_targets(&mut self) -> Parsed<Vec<String>> {
        let name = self.name()?;
        let Some(count) = self.name_count()? else { return Ok(vec![name]) };
        Ok((0..count.min(1 << 16)).map(|at| format!("{name}{at}")).collect())
    }

    fn guard(&mut self) -> Parsed<Option<Guard>> {
        if !self.accept("@") {
            return Ok(None);
        }
        let negated = self.accept("!");
        Ok(Some(Guard { negated, predicate: self.name()? }))
    }

    /// In a call, a parenthesis opens a list and never an expression.
    fn call_operand(&mut self) -> Parsed<Operand> {
        if self.token.text == "(" { self.group(")", 0) } else { self.operand(0) }
    }

    fn instruction(&mut self) -> Parsed<Instruction> {
        let position = self.token.position;
        let guard = self.guard()?;
        if !self.token.text.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(self.unexpected("an instruction"));
        }
        let mut opcode = self.advance().to_owned();
        while self.token.kind == Kind::Directive && !self.starts_a_line() {
            opcode += self.advance();
        }
        // Otherwise a missing semicolon would make the next opcode an operand.
        let takes_none = matches!(opcode.as_str(), "ret" | "exit" | "trap");
        let operands = if takes_none || self.token.text == ";" {
            Vec::new()
        } else if opcode.starts_with("call") {
            self.list(Self::call_operand)?
        } else {
            self.list(|parser| parser.operand(0))?
        };
        self.require(";")?;
        Ok(Instruction { guard, opcode, operands, position, scope: self.scope, source: self.source })
    }
}
