//! Which sockets can be made, and whom they reach.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use super::{assert_allowed, assert_denied, call, kernels, permits};
use crate::Sandbox;

#[test]
fn tcp_and_udp_need_the_network() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let connect = || TcpStream::connect(tcp.local_addr()?).map(drop);
    let send = || UdpSocket::bind("127.0.0.1:0")?.send_to(b"hi", udp.local_addr()?).map(drop);

    assert_denied(&Sandbox::new(), connect);
    assert_denied(&Sandbox::new(), send);
    assert_allowed(&Sandbox::new().network(true), connect);
    assert_allowed(&Sandbox::new().network(true), send);
}

#[test]
fn no_family_is_open_without_the_network_and_only_the_usual_ones_with_it() {
    let socket = |family, protocol| call(libc::SYS_socket, [family, libc::SOCK_DGRAM, protocol]);
    for family in [libc::AF_INET6, libc::AF_UNIX, libc::AF_NETLINK, libc::AF_VSOCK] {
        assert_denied(&Sandbox::new(), || socket(family, 0));
    }

    let online = Sandbox::new().network(true);
    assert_allowed(&online, || socket(libc::AF_NETLINK, libc::NETLINK_ROUTE));
    assert_denied(&online, || socket(libc::AF_NETLINK, libc::NETLINK_USERSOCK));
    assert_denied(&online, || socket(libc::AF_VSOCK, 0));
    assert_denied(&online, || socket(libc::AF_PACKET, 0));
}

#[test]
fn a_unix_socket_needs_the_network_a_write_grant_and_a_kernel_that_can_tell() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let _listener = UnixListener::bind(&path).unwrap();
    let connect = || UnixStream::connect(&path).map(drop);

    assert_denied(&Sandbox::new().write(folder.path()), connect);
    assert_denied(&Sandbox::new().read(folder.path()).network(true), connect);
    for kernel in kernels() {
        let granted = Sandbox::new().write(&path).network(true);
        assert_eq!(permits(kernel, &granted, connect), kernel.confines_unix_sockets());
    }
}

#[test]
fn an_abstract_socket_outside_is_never_reached() {
    let name = SocketAddr::from_abstract_name(format!("toolbay-{}", std::process::id())).unwrap();
    let _listener = UnixListener::bind_addr(&name).unwrap();

    assert_denied(&Sandbox::new().network(true), || UnixStream::connect_addr(&name).map(drop));
}

#[test]
fn a_pair_of_sockets_works_but_cannot_address_a_stranger() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let _stranger = UnixDatagram::bind(&path).unwrap();

    for sandbox in [Sandbox::new(), Sandbox::new().network(true)] {
        assert_allowed(&sandbox, || UnixStream::pair().map(drop));
        assert_denied(&sandbox, || UnixDatagram::pair()?.0.send_to(b"hi", &path).map(drop));
    }
}

#[test]
fn io_uring_is_closed_even_with_the_network() {
    assert_denied(&Sandbox::new().network(true), || call(libc::SYS_io_uring_setup, [0; 3]));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_calls_second_number_does_not_get_past_the_filter() {
    assert_allowed(&Sandbox::new(), || {
        let outcome = call(libc::SYS_socket | 1 << 30, [libc::AF_INET, libc::SOCK_DGRAM, 0]);
        assert_eq!(outcome.unwrap_err().raw_os_error(), Some(libc::ENOSYS));
        Ok(())
    });
}
