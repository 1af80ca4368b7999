//! The options of a TCP socket, which both versions have under different names.

use std::io;
use std::time::Duration;

use berth_system::net::{Socket, Tuning};

/// Sets the options once the socket is connected, and until then only keeps them.
pub(super) struct Options<'a> {
    pub tuning: &'a mut Tuning,
    pub socket: Option<&'a Socket>,
}

impl Options<'_> {
    pub fn change(self, change: impl FnOnce(&mut Tuning)) -> io::Result<()> {
        change(self.tuning);
        self.socket.map_or(Ok(()), |socket| socket.tune(self.tuning))
    }
}

pub(super) fn positive<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

pub(super) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The getters with these names, and their setters, where `Grant::$options` gives the [`Options`].
macro_rules! tcp_options {
    ($options:ident: $enabled:ident, $idle:ident, $interval:ident, $count:ident, $hops:ident, $receive:ident, $send:ident) => {
        fn $enabled(&mut self, handle: Handle) -> SocketResult<bool> {
            Ok(self.$options(&handle)?.tuning.keep_alive)
        }

        fn set_keep_alive_enabled(&mut self, handle: Handle, value: bool) -> SocketResult<()> {
            Ok(self
                .$options(&handle)?
                .change(|tuning| tuning.keep_alive = value)
                .map_err(ErrorCode::from)?)
        }

        fn $idle(&mut self, handle: Handle) -> SocketResult<u64> {
            Ok(nanoseconds(self.$options(&handle)?.tuning.keep_idle))
        }

        fn set_keep_alive_idle_time(&mut self, handle: Handle, value: u64) -> SocketResult<()> {
            let time = Duration::from_nanos(positive(value).ok_or(ErrorCode::InvalidArgument)?);
            Ok(self
                .$options(&handle)?
                .change(|tuning| tuning.keep_idle = time)
                .map_err(ErrorCode::from)?)
        }

        fn $interval(&mut self, handle: Handle) -> SocketResult<u64> {
            Ok(nanoseconds(self.$options(&handle)?.tuning.keep_interval))
        }

        fn set_keep_alive_interval(&mut self, handle: Handle, value: u64) -> SocketResult<()> {
            let time = Duration::from_nanos(positive(value).ok_or(ErrorCode::InvalidArgument)?);
            Ok(self
                .$options(&handle)?
                .change(|tuning| tuning.keep_interval = time)
                .map_err(ErrorCode::from)?)
        }

        fn $count(&mut self, handle: Handle) -> SocketResult<u32> {
            Ok(self.$options(&handle)?.tuning.keep_count)
        }

        fn set_keep_alive_count(&mut self, handle: Handle, value: u32) -> SocketResult<()> {
            let count = positive(value).ok_or(ErrorCode::InvalidArgument)?;
            Ok(self
                .$options(&handle)?
                .change(|tuning| tuning.keep_count = count)
                .map_err(ErrorCode::from)?)
        }

        fn $hops(&mut self, handle: Handle) -> SocketResult<u8> {
            Ok(self.$options(&handle)?.tuning.hop_limit)
        }

        fn set_hop_limit(&mut self, handle: Handle, value: u8) -> SocketResult<()> {
            let limit = positive(value).ok_or(ErrorCode::InvalidArgument)?;
            Ok(self
                .$options(&handle)?
                .change(|tuning| tuning.hop_limit = limit)
                .map_err(ErrorCode::from)?)
        }

        // WASI lets a host clamp a buffer's size. Here it is always what one read or write can move.

        fn $receive(&mut self, _: Handle) -> SocketResult<u64> {
            Ok(CHUNK_BYTES as u64)
        }

        fn set_receive_buffer_size(&mut self, _: Handle, value: u64) -> SocketResult<()> {
            Ok(positive(value).ok_or(ErrorCode::InvalidArgument).map(drop)?)
        }

        fn $send(&mut self, _: Handle) -> SocketResult<u64> {
            Ok(CHUNK_BYTES as u64)
        }

        fn set_send_buffer_size(&mut self, _: Handle, value: u64) -> SocketResult<()> {
            Ok(positive(value).ok_or(ErrorCode::InvalidArgument).map(drop)?)
        }
    };
}
