; What it means for a path to stay beneath its start. It looks at the bytes around each position, and
; keeps no state. `proof.rs` fills in the words that begin with a dollar sign.

(define-sort Path () (_ BitVec $BITS))
(define-sort Byte () (_ BitVec 8))

(define-fun length ((path Path)) Byte ((_ extract 7 0) (bvlshr path (_ bv$PADDING $BITS))))
(define-fun is-path ((path Path)) Bool (bvule (length path) (_ bv$BYTES 8)))

(define-fun has ((path Path) (at Byte) (byte Byte)) Bool
  (and (bvult at (length path))
       (= byte ((_ extract 7 0) (bvlshr path (bvmul ((_ zero_extend $PADDING) at) (_ bv8 $BITS)))))))
(define-fun dot ((path Path) (at Byte)) Bool (has path at #x2e))
(define-fun slash ((path Path) (at Byte)) Bool (has path at #x2f))
; Between segments, or off either end: the position before the first is 255.
(define-fun gap ((path Path) (at Byte)) Bool (or (bvuge at (length path)) (slash path at)))

; How far down the segment that begins here leads: -1 for `..`, 0 for `.` or none, 1 for a name.
(define-fun step ((path Path) (at Byte)) Byte
  (ite (or (gap path at) (not (gap path (bvsub at #x01)))) #x00
  (ite (and (dot path at) (gap path (bvadd at #x01))) #x00
  (ite (and (dot path at) (dot path (bvadd at #x01)) (gap path (bvadd at #x02))) #xff
    #x01))))

(define-fun stays-beneath ((path Path)) Bool
  (not (or (slash path #x00) $SOME_SUM_OF_FIRST_STEPS_IS_NEGATIVE)))
