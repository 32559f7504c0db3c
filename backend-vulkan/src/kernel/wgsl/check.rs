//! Holds naga's IR against the kernel's form, and shows that it reaches no memory by itself.

use super::{
    Refusal, Stub,
    glue::{self, Glue},
    scan::{Declaration, Declarations},
};
use hairspring_core::backend::{Element, Kernel, Parameter};
use naga::{
    AddressSpace, Block, Expression, Function, GlobalVariable, Handle, MathFunction, Module,
    ResourceBinding, Scalar, Span, Statement, StorageAccess, Type, TypeInner,
    proc::Layouter,
    valid::{GlobalUse, ModuleInfo},
};
use std::fmt::Display;

/// The most bytes in an invocation's variables. A software device keeps them on a thread's stack.
const MAX_VARIABLE_BYTES: u64 = 16 << 10;

const RESERVED: &str = "names that start with `hs_` are reserved";

struct Checker<'a> {
    module: &'a Module,
    layouts: Layouter,
    glue: &'a Glue<'a>,
}

/// Checks a module, and then makes it one that naga can validate: the arguments become a private
/// variable, which the entry point sets, and the buffers get bindings, which nothing uses.
pub fn confine(
    module: &mut Module,
    glue: &Glue<'_>,
    declarations: &Declarations<'_>,
    kernel: &Kernel<'_>,
) -> Result<(), Refusal> {
    let mut layouts = Layouter::default();
    layouts.update(module.to_ctx()).map_err(|it| glue.blame([module.types.get_span(it.ty)], it))?;
    let checker = Checker { module, layouts, glue };
    for (buffer, parameter) in declarations.buffers.iter().zip(kernel.parameters) {
        checker.buffer(buffer, parameter)?;
    }
    if let Some(args) = &declarations.args {
        checker.arguments(args, kernel.args)?;
    }
    checker.globals()?;
    checker.functions()?;
    checker.stubs(kernel)?;
    checker.variable_bytes()?;

    for (binding, (_, variable)) in (0..).zip(module.global_variables.iter_mut()) {
        match variable.space {
            AddressSpace::Uniform => variable.space = AddressSpace::Private,
            AddressSpace::Storage { .. } => {
                variable.binding = Some(ResourceBinding { group: 0, binding });
            }
            _ => {}
        }
    }
    Ok(())
}

/// naga cannot say so itself, now that the arguments are a private variable.
pub fn arguments_are_only_read(
    module: &Module,
    info: &ModuleInfo,
    glue: &Glue<'_>,
    declarations: &Declarations<'_>,
) -> Result<(), Refusal> {
    let Some(args) = &declarations.args else { return Ok(()) };
    let Some(variable) = find_variable(module, args.name) else { return Ok(()) };
    let mut functions = module.functions.iter().map(|(function, _)| function);
    functions.find(|&it| info[it][variable].contains(GlobalUse::WRITE)).map_or(Ok(()), |writer| {
        let message = format!("this function writes `{}`, which is read-only", args.name);
        Err(glue.blame([module.functions.get_span(writer)], message))
    })
}

/// naga accepts numbers of 64 bits in these places, and then panics or writes invalid SPIR-V. For
/// an index, what is invalid is the clamp that keeps it within its array.
pub fn wide_numbers_are_supported(
    module: &Module,
    info: &ModuleInfo,
    glue: &Glue<'_>,
) -> Result<(), Refusal> {
    use MathFunction::*;
    for (handle, function) in module.functions.iter() {
        for (place, expression) in function.expressions.iter() {
            let (operand, what) = match *expression {
                Expression::Access { index, .. } => (index, "an index"),
                Expression::Math {
                    fun:
                        CountLeadingZeros | CountTrailingZeros | CountOneBits | FirstLeadingBit
                        | FirstTrailingBit | ReverseBits | ExtractBits | InsertBits | Frexp,
                    arg,
                    ..
                } => (arg, "this function's argument"),
                _ => continue,
            };
            if info[handle][operand].ty.inner_with(&module.types).scalar_width() == Some(8) {
                let message = format!("{what} must have 32 bits, not 64");
                return Err(glue.blame([function.expressions.get_span(place)], message));
            }
        }
    }
    Ok(())
}

fn find_variable(module: &Module, name: &str) -> Option<Handle<GlobalVariable>> {
    module.global_variables.fetch_if(|variable| variable.name.as_deref() == Some(name))
}

fn scalar(element: Element) -> Option<Scalar> {
    match element {
        Element::F32 => Some(Scalar::F32),
        Element::F64 => Some(Scalar::F64),
        Element::I32 => Some(Scalar::I32),
        Element::I64 => Some(Scalar::I64),
        Element::U32 => Some(Scalar::U32),
        Element::U64 => Some(Scalar::U64),
        Element::Opaque(_) => None,
    }
}

impl Checker<'_> {
    fn refuse<T>(&self, span: Span, message: impl Display) -> Result<T, Refusal> {
        Err(self.glue.blame([span], message))
    }

    fn variable(&self, declared: &Declaration<'_>) -> Result<(&GlobalVariable, Span), Refusal> {
        let span = Span::from(declared.offset..declared.offset + 1);
        match find_variable(self.module, declared.name) {
            Some(variable) => Ok((&self.module.global_variables[variable], span)),
            None => self.refuse(span, "this is not a declaration"),
        }
    }

    fn buffer(&self, declared: &Declaration<'_>, parameter: &Parameter) -> Result<(), Refusal> {
        let (name, (variable, span)) = (declared.name, self.variable(declared)?);
        let writes = parameter.mode.writes();
        if variable.space.access().contains(StorageAccess::STORE) != writes {
            let [verb, access] =
                if writes { ["writes", "read_write"] } else { ["only reads", "read"] };
            return self.refuse(span, format!("the launch {verb} `{name}`: declare it `{access}`"));
        }
        let TypeInner::Array { base, .. } = self.module.types[variable.ty].inner else {
            return self.refuse(span, format!("`{name}` is not an array"));
        };
        let Some(scalar) = scalar(parameter.element) else {
            return self.size(base, parameter.element.bytes(), span, "the elements have");
        };
        if self.module.types[base].inner != TypeInner::Scalar(scalar) {
            let wanted = glue::number_type(parameter.element);
            let message = format!(
                "the elements of `{name}` are `{wanted}`, but it is declared with `{}`",
                declared.ty
            );
            return self.refuse(span, message);
        }
        Ok(())
    }

    /// A number may be declared as any type of its size, except as another number.
    fn arguments(&self, declared: &Declaration<'_>, args: Element) -> Result<(), Refusal> {
        let (&Declaration { name, ty, .. }, (variable, span)) =
            (declared, self.variable(declared)?);
        match (scalar(args), &self.module.types[variable.ty].inner) {
            (Some(given), &TypeInner::Scalar(wanted)) if given != wanted => {
                let given = glue::number_type(args);
                let message =
                    format!("the argument is a Rust `{given}`, but `{name}` is declared as `{ty}`");
                self.refuse(span, message)
            }
            _ => self.size(variable.ty, args.bytes(), span, "the arguments have"),
        }
    }

    /// Whether a type fills this many bytes, with or without its padding in an array.
    fn fills(&self, ty: Handle<Type>, bytes: usize) -> bool {
        let layout = self.layouts[ty];
        [layout.size, layout.to_stride()].iter().any(|&size| size as usize == bytes)
    }

    fn size(&self, ty: Handle<Type>, bytes: usize, span: Span, whose: &str) -> Result<(), Refusal> {
        if self.fills(ty, bytes) {
            return Ok(());
        }
        let size = self.layouts[ty].size;
        self.refuse(span, format!("this type has {size} bytes in WGSL, but {whose} {bytes}"))
    }

    fn globals(&self) -> Result<(), Refusal> {
        for (handle, variable) in self.module.global_variables.iter() {
            let span = self.module.global_variables.get_span(handle);
            let is_allowed = match variable.space {
                AddressSpace::Private | AddressSpace::Uniform | AddressSpace::Storage { .. } => {
                    true
                }
                AddressSpace::WorkGroup => !self.glue.is_users(span),
                _ => false,
            };
            if !is_allowed {
                return self
                    .refuse(span, "a kernel has only buffers, arguments and private variables");
            }
            if variable.binding.is_some() {
                return self.refuse(span, "buffers are bound in order, with no @group or @binding");
            }
        }
        match self.module.overrides.iter().next() {
            Some((it, _)) => self.refuse(self.module.overrides.get_span(it), "use `const` here"),
            None => Ok(()),
        }
    }

    fn functions(&self) -> Result<(), Refusal> {
        let entries = self.module.entry_points.iter().map(|entry| &entry.function);
        for function in self.module.functions.iter().map(|(_, it)| it).chain(entries) {
            for (handle, expression) in function.expressions.iter() {
                let Expression::GlobalVariable(variable) = *expression else { continue };
                let GlobalVariable { space, name, .. } = &self.module.global_variables[variable];
                let span = function.expressions.get_span(handle);
                match space {
                    AddressSpace::Storage { .. } => {
                        let name = name.as_deref().unwrap_or_default();
                        let calls = format!("`{name}_get`, `{name}_set` or `{name}_add`");
                        let message = format!("`{name}` cannot be used directly: call {calls}");
                        return self.refuse(span, message);
                    }
                    // It holds whatever the last shader left there.
                    AddressSpace::WorkGroup if self.glue.is_users(span) => {
                        return self.refuse(span, RESERVED);
                    }
                    _ => {}
                }
            }
            self.never_waits(&function.body)?;
        }
        Ok(())
    }

    /// Not all invocations of a group run the kernel, so one that waited for the others would hang.
    /// The user's code neither has a barrier nor calls the glue's.
    fn never_waits(&self, block: &Block) -> Result<(), Refusal> {
        let is_reserved = |function: Handle<Function>| {
            self.module.functions[function].name.as_ref().is_some_and(|it| it.starts_with("hs_"))
        };
        block.span_iter().try_for_each(|(statement, &span)| match statement {
            Statement::Block(block) => self.never_waits(block),
            Statement::If { accept: first, reject: second, .. }
            | Statement::Loop { body: first, continuing: second, .. } => {
                self.never_waits(first).and_then(|()| self.never_waits(second))
            }
            Statement::Switch { cases, .. } => {
                cases.iter().try_for_each(|case| self.never_waits(&case.body))
            }
            _ if !self.glue.is_users(span) => Ok(()),
            Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. } => {
                self.refuse(span, "a kernel's indices run in any order, so it has no barriers")
            }
            Statement::Call { function, .. } if is_reserved(*function) => {
                self.refuse(span, RESERVED)
            }
            _ => Ok(()),
        })
    }

    /// Each stub has the signature that its real body will assume.
    fn stubs(&self, kernel: &Kernel<'_>) -> Result<(), Refusal> {
        let types = &self.module.types;
        let is_index = |ty: Handle<Type>, axes| match types[ty].inner {
            TypeInner::Scalar(Scalar::U32) => axes == 1,
            TypeInner::Vector { size, scalar: Scalar::U32 } => size as usize == axes,
            _ => false,
        };
        let wraps = |ty: Handle<Type>, bytes| match &types[ty].inner {
            TypeInner::Struct { members, .. } => {
                matches!(&members[..], [only] if self.fills(only.ty, bytes))
            }
            _ => false,
        };
        let suits = |stub, Function { arguments, result, .. }: &Function| match (
            stub,
            &arguments[..],
            result.as_ref().map(|it| it.ty),
        ) {
            (Stub::Start | Stub::CutShort | Stub::End, [], None) => true,
            (Stub::Word(_), [], Some(word)) => is_index(word, 1),
            (Stub::Args, [], Some(cell)) => wraps(cell, kernel.args.bytes()),
            (Stub::Load(view), [index], Some(cell)) => {
                is_index(index.ty, view.axes) && wraps(cell, view.bytes)
            }
            (Stub::Store(view), [index, cell], None) => {
                is_index(index.ty, view.axes) && wraps(cell.ty, view.bytes)
            }
            _ => false,
        };
        let functions = &self.module.functions;
        let is_sound = |&stub: &Stub| {
            let name = Some(stub.name());
            functions.fetch_if(|function| function.name == name).is_some_and(|it| {
                suits(stub, &functions[it]) && !self.glue.is_users(functions.get_span(it))
            })
        };
        if !self.glue.stubs.iter().all(is_sound) {
            return self.refuse(Span::new(0, 1), "the kernel redefines one of WGSL's types");
        }
        Ok(())
    }

    fn variable_bytes(&self) -> Result<(), Refusal> {
        let module = self.module;
        let size = |ty| u64::from(self.layouts[ty].size);
        let globals = module.global_variables.iter().map(|(_, it)| it);
        let own =
            globals.filter(|it| matches!(it.space, AddressSpace::Private | AddressSpace::Uniform));
        let locals = module.functions.iter().flat_map(|(_, it)| it.local_variables.iter());
        let variables: u64 = own.map(|it| it.ty).chain(locals.map(|(_, it)| it.ty)).map(size).sum();
        // A value that is indexed needs a variable too.
        let bytes = module.types.iter().map(|(ty, _)| size(ty)).fold(variables, u64::max);
        if bytes > MAX_VARIABLE_BYTES {
            let reason = format!("{bytes} bytes of variables: the most is {MAX_VARIABLE_BYTES}");
            return Err(Refusal::unsupported(reason));
        }
        Ok(())
    }
}
