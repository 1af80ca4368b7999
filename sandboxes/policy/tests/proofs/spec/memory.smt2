; What it means for a range to fit, in numbers so wide that no sum or product can wrap.

(define-sort U32 () (_ BitVec 32))
(define-sort U64 () (_ BitVec 64))
(define-sort Wide () (_ BitVec 72))

(define-fun wide ((number U32)) Wide ((_ zero_extend 40) number))
(define-fun is-u32 ((number Wide)) Bool (bvult number (_ bv4294967296 72)))
(define-fun ends-within ((start Wide) (len Wide) (size U64)) Bool
  (bvule (bvadd start len) ((_ zero_extend 8) size)))

(define-fun range-fits ((start U32) (len U32) (size U64)) Bool
  (ends-within (wide start) (wide len) size))

(define-fun array-fits ((start U32) (count U32) (stride U32) (size U64)) Bool
  ; Two 32-bit factors cannot wrap in 64 bits, and a wider multiplier is far harder for the solver.
  (let ((len ((_ zero_extend 8) (bvmul ((_ zero_extend 32) count) ((_ zero_extend 32) stride)))))
    (and (is-u32 len) (ends-within (wide start) len size))))

(define-fun iovec-fits ((start U32) (len U32) (before U32) (size U64)) Bool
  (and (is-u32 (bvadd (wide before) (wide len))) (ends-within (wide start) (wide len) size)))
