l0: &l0 {a: , b: , c: , d: }
l1: &l1 {a: *l0, b: *l0, c: *l0, d: *l0}
l2: &l2 {a: *l1, b: *l1, c: *l1, d: *l1}
l3: &l3 {a: *l2, b: *l2, c: *l2, d: *l2}
l4: &l4 {a: *l3, b: *l3, c: *l3, d: *l3}
l5: &l5 {a: *l4, b: *l4, c: *l4, d: *l4}
l6: &l6 {a: *l5, b: *l5, c: *l5, d: *l5}
l7: &l7 {a: *l6, b: *l6, c: *l6, d: *l6}
l8: &l8 {a: *l7, b: *l7, c: *l7, d: *l7}
l9: &l9 {a: *l8, b: *l8, c: *l8, d: *l8}
l10: &l10 {a: *l9, b: *l9, c: *l9, d: *l9}
l11: &l11 {a: *l10, b: *l10, c: *l10, d: *l10}
l12: &l12 {a: *l11, b: *l11, c: *l11, d: *l11}
l13: &l13 {a: *l12, b: *l12, c: *l12, d: *l12}
l14: &l14 {a: *l13, b: *l13, c: *l13, d: *l13}
l15: &l15 {a: *l14, b: *l14, c: *l14, d: *l14}
NEXT
l0:
