//! Moves the protocol off the standard handles.

#![expect(unsafe_code, reason = "the standard library cannot replace a standard handle")]

use std::fs::File;
use std::io::{self, Read};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, IntoRawHandle, OwnedHandle};

use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{STD_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};

use super::Stdio;
use super::blocking::BlockingWriter;

const BUFFER_BYTES: usize = 64 << 10;

pub(super) fn take_over() -> io::Result<(File, File)> {
    let (nothing, stderr) = (File::open("NUL")?.into(), io::stderr().as_handle().try_clone_to_owned()?);
    let input = replace(STD_INPUT_HANDLE, io::stdin().as_handle(), nothing)?;
    Ok((input, replace(STD_OUTPUT_HANDLE, io::stdout().as_handle(), stderr)?))
}

pub(super) fn transport(mut input: File, output: File) -> io::Result<Stdio<DuplexStream>> {
    // A thread of our own, because a read that is stuck in Tokio's pool would keep the process from exiting.
    let ((from_thread, mut to_runtime), runtime) = (tokio::io::duplex(BUFFER_BYTES), Handle::current());
    let reading = std::thread::spawn(move || -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = input.read(&mut buffer)? {
            runtime.block_on(to_runtime.write_all(&buffer[..length]))?;
        }
        Ok(())
    });
    let (has_hung_up, output) = (Box::new(move |_: &_| reading.is_finished()), Box::new(BlockingWriter::new(output)));
    Ok(Stdio { input: from_thread, has_hung_up, output })
}

/// Gives a private copy of `old`, which was the standard handle `which`.
fn replace(which: STD_HANDLE, old: BorrowedHandle<'_>, new: OwnedHandle) -> io::Result<File> {
    let copy = old.try_clone_to_owned()?;
    // SAFETY: `old` is borrowed, so it is open. This fails only for a console, which holds no protocol.
    unsafe { SetHandleInformation(old.as_raw_handle(), HANDLE_FLAG_INHERIT, 0) };
    // SAFETY: `new` is never closed from here on.
    match unsafe { SetStdHandle(which, new.into_raw_handle()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(copy.into()),
    }
}
