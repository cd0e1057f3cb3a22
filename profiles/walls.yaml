# How the pages that stand between a visitor and a site are recognised, after a redirect.
#
# `hosts` are first labels of a host name. `paths` are whole segments of a path, without their
# extension, hyphens and underscores. `headings` are looked for in the title and the first <h1>.
sign-in:
  hosts: [account, accounts, auth, idp, login, signin, sso]
  paths: [acceder, accedi, anmelden, anmeldung, auth, authenticate, authorize, authwall, connexion,
          entrar, iniciarsesion, inloggen, login, logon, signin, signon, sso, wplogin]
  headings: [accedi, anmelden, anmeldung, connexion, iniciar sesión, iniciar sessão, inloggen,
             log in, log on, login, se connecter, sign in, sign on, zaloguj, вход, войти,
             ログイン, 로그인, 登录, 登入]
consent:
  hosts: [consent, guce, myprivacy]
  paths: [collectconsent, consent, cookieconsent, cookiewall, privacygate, privacywall, zustimmung]
  headings: [antes de continuar, avant de continuer, before you continue, bevor sie fortfahren,
             cookie consent, prima di continuare, we value your privacy, your privacy choices]
