# Words that give a report's language away, written by a language model. Words that English shares with other
# languages, such as "no", "normal", "in" and "pneumothorax", are in neither list. The others are without accents.
english: >
  the and of with without is are was were be been has have had not there this that these which from for at on to by or but than
  if it its also any some both other within into over above below near after before since due than may might could cannot
  left right upper lower middle mid side sided small large mild moderate marked slight tiny new old early late unchanged
  seen noted shown show showing identified appears appearance remains compared evidence findings finding change changes again likely possibly
  lung lungs heart chest bone bones bony rib ribs spine skull brain head neck liver kidney bowel bladder breast knee hip shoulder wrist hand foot ankle
  wall tissue soft fluid blood vessel line wire tip size shape view study scan ray radiograph radiographs film arrow
  clear enlarged unremarkable abnormal abnormality disease healed thickening widening narrowing swelling scarring opacity opacities
  effusion effusions edema oedema cardiomegaly atelectasis emphysema cyst failure history comparison none yes limits low high
  improved worse worsening resolved increased decreased follow up recommended available pending see previous young gross
others:
  German: >
    kein keine keinen keiner keinem ohne nicht und der das dem des ein eine einer eines einem ist sind mit von bei im zum zur nach auf oder sowie aber
    rechts links rechte rechter rechten linke linker linken beidseits beidseitig bds regelrecht regelrechte regelrechter unauffallig unauffallige unauffalliger
    unauffaellig befund normalbefund nachweis hinweis verdacht ausschluss herz lunge lungen erguss pleuraerguss infiltrat fraktur normalgross
    kardiomegalie nein ausgeschlossen unverandert altersentsprechend altersentsprechender pneumonie
  French: >
    pas sans aucun aucune ni le la les du une un est sont dans avec sur au aux ou de il droit droite gauche coeur cœur poumon poumons pulmonaire
    epanchement foyer anomalie normale normaux cliche examen radiographie thoracique cardiaque cardiomegalie montrant oui opacite particularite
  Spanish and Portuguese: >
    sin sem nao hay el los las del en una uma con com por que se da dos das derecho derecha izquierdo izquierda direito direita esquerdo esquerda
    derrame torax pulmon pulmones pulmao pulmoes pulmonar pulmonares corazon coracao hallazgos achados alteraciones alteracoes estudio exame radiografia
    normales normais normalidad normalidade limites dentro neumotorax pneumotorax neumonia cardiomegalia atelectasia cardiaca fractura fratura signos sinais
    ausencia observa evidencia nodulo leve
  Italian: >
    senza nessun nessuna di dei della delle nel nella nei alla gli sono destro destra sinistro versamento polmone polmoni polmonare polmonari torace
    toracico cuore norma limiti lesioni assenza segni pneumotorace polmonite esame reperto reperti negativo regolare frattura
  Dutch: >
    geen niet zonder het een van zijn bij naar rechter linker afwijkingen normaal normale longen longvelden hart beeld aanwijzingen vocht pleuravocht
  Danish, Norwegian and Swedish: >
    ingen inga inget intet ikke inte ej uden uten utan og och hoger vanster hojre venstre høyre højre normalt normala hjerte hjarta lunger lungor
    tegn tecken funn
  Finnish, Estonian and Hungarian: >
    ei ole ja ilman oikea vasen normaali sydan keuhkot keuhkoissa nincs nem nelkul az jobb tudo sziv mellkas negativ elteres
  Polish, Czech, Slovak and Croatian: >
    bez nie brak cech zmian jest sie oraz płuca pluca serce odma odmy neni nema nalez nalaz uredan plice srdce srce vpravo vlevo desno lijevo normy norme normie
  Romanian: fara nu cu drept stang plamani modificari limite
  Turkish: yok yoktur degil ile akciger kalp dogal normaldir izlenmedi saptanmadi mevcut pnomotoraks grafisi
  Indonesian and Malay: tidak tak tanpa tiada dan dengan pada tampak kanan kiri paru jantung pulmo dalam batas kelainan kesan efusi kardiomegali
  Vietnamese: khong phoi binh thuong trai phai
