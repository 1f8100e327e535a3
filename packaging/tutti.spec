# From a checkout:
#   git archive --prefix=tutti-0.2.0/ -o tutti-0.2.0.tar.gz HEAD
#   rpmbuild -bb --define "_sourcedir $PWD" packaging/tutti.spec
# RHEL 8 and 9 have no libpmix 4.2. There, add "--without pmix", or see docs/install.md for the binary tarball.
%bcond_without pmix
%bcond_without man

Name:           tutti
Version:        0.2.0
Release:        1%{?dist}
Summary:        Launcher for MPI and other parallel jobs
License:        BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc, meson >= 0.61, protobuf-c-compiler
BuildRequires:  pkgconfig(libevent_core), pkgconfig(hwloc) >= 2.0, pkgconfig(libprotobuf-c), pkgconfig(jansson)
BuildRequires:  pkgconfig(openssl) >= 1.1.1, pkgconfig(libdw)
%if %{with man}
BuildRequires:  scdoc
%endif
# rpm cannot see the libraries that tutti loads with dlopen.
Requires:       openssl-libs, elfutils-libs
%if %{with pmix}
BuildRequires:  pkgconfig(pmix) >= 4.2
Requires:       pmix >= 4.2
%endif
Recommends:     openssh-clients, libstdc++

%description
tutti starts and supervises parallel jobs, on one host or on many. It runs
unmodified Open MPI and MPICH programs with the same command, reports the
first cause of a failure, and leaves no process or file behind.

%prep
%setup -q

%build
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" meson setup build --prefix=%{_prefix} --buildtype=plain -Dstatic_libraries=false \
    -Dunit_tests=disabled -Dlibdw=enabled -Dpmix=%{?with_pmix:enabled}%{!?with_pmix:disabled} \
    -Dman=%{?with_man:enabled}%{!?with_man:disabled}
ninja -C build %{?_smp_mflags} product

%install
meson install -C build --no-rebuild --destdir %{buildroot}
# Only Debian's zsh looks in vendor-completions.
mv %{buildroot}%{_datadir}/zsh/vendor-completions %{buildroot}%{_datadir}/zsh/site-functions

%check
build/tutti -n 2 true

%files
%license LICENSE
%{_bindir}/tutti
%{_prefix}/lib/tutti
%{_datadir}/doc/tutti
%{_datadir}/bash-completion/completions/tutti
%{_datadir}/zsh/site-functions/_tutti
%if %{with man}
%{_mandir}/man1/tutti.1*
%endif
