; Which addresses may be connected to, as tables of first and last addresses.

(define-sort V4 () (_ BitVec 32))
(define-sort Address () (_ BitVec 128))
(define-sort Port () (_ BitVec 16))

(define-fun in4 ((a V4) (first V4) (last V4)) Bool (and (bvule first a) (bvule a last)))
(define-fun in6 ((a Address) (first Address) (last Address)) Bool
  (and (bvule first a) (bvule a last)))

(define-fun mapped ((a V4)) Address (concat #x00000000000000000000ffff a))
(define-fun nat64 ((a V4)) Address (concat #x0064ff9b0000000000000000 a))
(define-fun v4 ((a Address)) V4 ((_ extract 31 0) a))
(define-fun is-mapped ((a Address)) Bool (in6 a (mapped #x00000000) (mapped #xffffffff)))
(define-fun is-v4 ((a Address)) Bool
  (or (is-mapped a) (in6 a (nat64 #x00000000) (nat64 #xffffffff))))
(define-fun same-host ((a Address) (b Address)) Bool
  (or (= a b) (and (is-v4 a) (is-v4 b) (= (v4 a) (v4 b)))))

; A prefix longer than an address leaves just that address.
(define-fun host-bits ((prefix (_ BitVec 32))) Address
  ((_ zero_extend 96) (ite (bvult prefix #x00000080) (bvsub #x00000080 prefix) #x00000000)))
(define-fun first-of ((network Address) (prefix (_ BitVec 32))) Address
  (bvshl (bvlshr network (host-bits prefix)) (host-bits prefix)))
(define-fun last-of ((network Address) (prefix (_ BitVec 32))) Address
  (bvadd (first-of network prefix) (bvsub (bvshl (_ bv1 128) (host-bits prefix)) (_ bv1 128))))
(define-fun is-v4-range ((network Address) (prefix (_ BitVec 32))) Bool
  (and (is-mapped (first-of network prefix)) (is-mapped (last-of network prefix))))

(define-fun covers ((network Address) (prefix (_ BitVec 32)) (a Address)) Bool
  (let ((first (first-of network prefix)) (last (last-of network prefix)))
    (ite (is-v4 a)
      (and (is-v4-range network prefix) (in4 (v4 a) (v4 first) (v4 last)))
      (in6 a first last))))

(define-fun is-unicast ((a Address)) Bool
  (ite (is-v4 a)
    (or (in4 (v4 a) #x01000000 #xdfffffff)    ; 1.0.0.0 to 223.255.255.255
        (in4 (v4 a) #xf0000000 #xfffffffe))   ; 240.0.0.0 to 255.255.255.254
    (in6 a #x00000000000000000000000000000001 #xfeffffffffffffffffffffffffffffff)))

; The code lists what is special. This lists what is left, and names the gap after each interval.
(define-fun is-public ((a Address)) Bool
  (ite (is-v4 a)
    (let ((a (v4 a)))
      (or (in4 a #x01000000 #x09ffffff)       ; 10/8, private
          (in4 a #x0b000000 #x643fffff)       ; 100.64/10, shared
          (in4 a #x64800000 #x7effffff)       ; 127/8, loopback
          (in4 a #x80000000 #xa83f810f)       ; 168.63.129.16, Azure's host
          (in4 a #xa83f8111 #xa9fdffff)       ; 169.254/16, link-local
          (in4 a #xa9ff0000 #xac0fffff)       ; 172.16/12, private
          (in4 a #xac200000 #xbfffffff)       ; 192.0.0/24, protocol assignments
          (in4 a #xc0000100 #xc00001ff)       ; 192.0.2/24, documentation
          (in4 a #xc0000300 #xc05862ff)       ; 192.88.99/24, 6to4 relays
          (in4 a #xc0586400 #xc0a7ffff)       ; 192.168/16, private
          (in4 a #xc0a90000 #xc611ffff)       ; 198.18/15, benchmarks
          (in4 a #xc6140000 #xc63363ff)       ; 198.51.100/24, documentation
          (in4 a #xc6336500 #xcb0070ff)       ; 203.0.113/24, documentation
          (in4 a #xcb007200 #xdfffffff)))     ; multicast and reserved
    (let ((top ((_ extract 127 96) a)))
      (or (in4 top #x20000000 #x2000ffff)     ; 2001::/23, protocol assignments and Teredo
          (in4 top #x20010200 #x20010db7)     ; 2001:db8::/32, documentation
          (in4 top #x20010db9 #x2001ffff)     ; 2002::/16, 6to4
          (in4 top #x20030000 #x3ffeffff)     ; 3fff::/20, documentation
          (in4 top #x3fff1000 #x3fffffff)))))

(define-fun reaches-admin ((a Address) (port Port) (admin Address) (admin-port Port)) Bool
  (ite (or (= admin (_ bv0 128)) (= admin (mapped #x00000000)))
    (= port admin-port)
    (and (= port admin-port) (same-host a admin))))

(define-fun may-connect
  ((a Address) (port Port) (admin Address) (admin-port Port) (consented Bool)) Bool
  (ite (reaches-admin a port admin admin-port) false (ite consented (is-unicast a) (is-public a))))

; Loopback, private and link-local, listed afresh so that a slip in the tables above cannot hide one.
(define-fun is-internal ((a Address)) Bool
  (or (and (or (= a (mapped (v4 a))) (= a (nat64 (v4 a))) (= a ((_ zero_extend 96) (v4 a))))
           (or (in4 (v4 a) #x0a000000 #x0affffff)
               (in4 (v4 a) #x7f000000 #x7fffffff)
               (in4 (v4 a) #xa9fe0000 #xa9feffff)
               (in4 (v4 a) #xac100000 #xac1fffff)
               (in4 (v4 a) #xc0a80000 #xc0a8ffff)))
      (= a (_ bv1 128))
      (in6 a #xfc000000000000000000000000000000 #xfdffffffffffffffffffffffffffffff)
      (in6 a #xfe800000000000000000000000000000 #xfebfffffffffffffffffffffffffffff)))
